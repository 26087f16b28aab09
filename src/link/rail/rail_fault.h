#pragma once

#include <cstddef>
#include <cstdint>

namespace weft::link {

// What is wrong with a rail. From Flapping on, the rail answers heartbeats all the same.
enum class RailFault : uint8_t { None, Silent, NoCarrier, Flapping, Lossy, Slow, SmallPacketsOnly, Corrupting };

constexpr bool isGray(RailFault fault) { return fault >= RailFault::Flapping; }

struct Finding {
  RailFault fault = RailFault::None;
  size_t passingMtu = 0;  // these two with SmallPacketsOnly
  size_t failingMtu = 0;
  double rate = 0;  // these two with Slow, in bytes per second
  double otherRate = 0;
  bool isUnsure = false;  // the trains were unsteady, as on a busy host: Slow may be wrong, and so may None
};

}  // namespace weft::link
