#pragma once

#include <array>

namespace weft::abi {

// The name in every exported table. NCCL reads it before it calls anything, so it is written when the library loads.
extern std::array<char, 16> networkName;

}  // namespace weft::abi
