#pragma once

#include <cstddef>
#include <cstdint>

namespace weft::base {

// For hot paths: x86-64 has an instruction only for signed numbers.
inline double toDouble(size_t count) { return static_cast<double>(static_cast<int64_t>(count)); }

}  // namespace weft::base
