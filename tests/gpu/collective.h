// What each collective is given and must give back. Elements are 32-bit integers, whose sums are exact in any order.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace weft::gpu {

using Element = uint32_t;

enum class Collective : uint8_t { AllReduce, AllGather, ReduceScatter, Broadcast, AllToAll };
inline constexpr std::array<std::string_view, 5> kCollectiveNames{"all-reduce", "all-gather", "reduce-scatter",
                                                                  "broadcast", "all-to-all"};

// One call, as all ranks make it.
struct Operation {
  Collective collective;
  int ranks;
  size_t count;    // NCCL's argument: for the collectives that scatter or gather, the elements of one rank's share
  uint32_t round;  // picks the data and the root

  [[nodiscard]] std::string_view name() const { return kCollectiveNames[static_cast<size_t>(collective)]; }
  [[nodiscard]] int root() const { return static_cast<int>(round % static_cast<uint32_t>(ranks)); }
  [[nodiscard]] size_t inputCount() const;
  [[nodiscard]] size_t outputCount() const;
  [[nodiscard]] Element input(int rank, size_t index) const;
  [[nodiscard]] Element output(int rank, size_t index) const;
};

}  // namespace weft::gpu
