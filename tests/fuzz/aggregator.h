// The input of the aggregator target is a series of these.
#pragma once

#include <cstdint>
#include <string>

namespace weft::fuzz {

inline constexpr const char* kToken = "token";
inline constexpr uint32_t kLyingRanks = 2;

struct Lie {
  enum class Kind : uint8_t { Admission, Hello, Control, Header, Payload, Close };
  static constexpr uint8_t kKinds = 6;

  uint8_t kind = 0;  // modulo kKinds, as the rank is modulo kLyingRanks
  uint8_t rank = 0;
  std::string bytes;

  static void fields(auto& self, auto& io) { io(self.kind, self.rank, self.bytes); }
};

}  // namespace weft::fuzz
