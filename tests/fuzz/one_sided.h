#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace weft::fuzz {

// One thing that a broken rank sends, or that its honest peer does meanwhile. An input is a Hello, as a string, and
// then these.
struct OneSidedStep {
  enum class Kind : uint8_t {
    Header,  // `bytes`
    Body,    // of `number` bytes
    Close,
    // The honest rank's. The low bit of `number` picks a window, and the rest is a size.
    Get,
    Register,
    Deregister,
  };
  static constexpr uint8_t kKinds = 6;

  uint8_t kind = 0;
  uint16_t number = 0;
  std::string bytes;

  static void fields(auto& self, auto& io) { io(self.kind, self.number, self.bytes); }
};

// The honest rank is rank 0 of 2. Its even windows are in host memory, and its odd ones are staged. It starts with two.
inline constexpr size_t kFuzzedWindowBytes = 3000;

}  // namespace weft::fuzz
