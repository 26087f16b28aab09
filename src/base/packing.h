#pragma once

#include <cstdint>

namespace weft::base {

// When a device packs the floats that it sends. It unpacks those that it receives in any case.
enum class Packing : uint8_t {
  Auto,  // while the link is the limit
  Off,
  Always,
};

}  // namespace weft::base
