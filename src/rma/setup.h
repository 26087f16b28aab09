#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "fabric/host.h"
#include "weft/transport.h"

namespace weft::rma {

using fabric::Time;

// Everything that a group is built from. The objects pointed to outlive it.
struct Setup {
  Transport* transport = nullptr;
  fabric::Clock* clock = nullptr;
  Time timeout = std::chrono::seconds(60);  // for the other ranks' part of a collective call; zero for never
  // The kinds of GPU memory that the transport can register. Any other is staged.
  bool takesGpuPointers = false;
  bool takesDmaBufs = false;
  std::vector<Handle> handles;  // by rank
  uint32_t rank = 0;
};

}  // namespace weft::rma
