// What each collective is given and must give back. An element is 32 bits: an integer, a float or two bf16.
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

// Sums of random integers are exact in any order. The floats are normally distributed.
enum class Values : uint8_t { Random, Bf16, Fp32, Bf16InFp32 };
inline constexpr std::array<std::string_view, 4> kValuesNames{"random", "bf16", "fp32", "bf16-in-fp32"};

// One call, as all ranks make it.
struct Operation {
  Collective collective;
  int ranks;
  size_t count;    // NCCL's argument: for the collectives that scatter or gather, the elements of one rank's share
  uint32_t round;  // picks the data and the root
  Values values = Values::Random;

  [[nodiscard]] std::string_view name() const { return kCollectiveNames[static_cast<size_t>(collective)]; }
  [[nodiscard]] int root() const { return static_cast<int>(round % static_cast<uint32_t>(ranks)); }
  [[nodiscard]] size_t inputCount() const;
  [[nodiscard]] size_t outputCount() const;
  [[nodiscard]] Element input(int rank, size_t index) const;
  // A sum of floats may be rounded in any order. All else must be exact.
  [[nodiscard]] bool isRightOutput(int rank, size_t index, Element got) const;
};

}  // namespace weft::gpu
