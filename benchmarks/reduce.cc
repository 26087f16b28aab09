// reduce: times sums of 8 inputs that no cache holds, on one core, against the rate at which it can merely read them.
#include <algorithm>
#include <array>
#include <cstdio>
#include <cstring>
#include <utility>
#include <vector>

#include "base/text.h"
#include "cli/clock.h"
#include "cli/numbers.h"
#include "reduce/kernel.h"

namespace weft::reduce {
namespace {

constexpr size_t kInputs = 8;
constexpr size_t kInputBytes = size_t{256} << 10;  // a reducer's largest shard
constexpr size_t kShards = 512;
constexpr size_t kLineBytes = 64;
constexpr size_t kGapBytes = 128;
constexpr int kRounds = 7;

using Inputs = std::array<const std::byte*, kInputs>;

struct Shard {
  Inputs inputs;
  std::byte* output;
};

// Brings every line to the core, and does the least that it can with it.
template <size_t Streams, size_t PrefetchBytes>
void readAll(const Inputs& inputs) {
  uint64_t total = 0;
  for (size_t first = 0; first < kInputs; first += Streams) {
    for (size_t offset = 0; offset < kInputBytes; offset += kLineBytes) {
#pragma GCC unroll 8
      for (size_t stream = 0; stream < Streams; ++stream) {
        const std::byte* input = inputs[first + stream];
        if (PrefetchBytes > 0) __builtin_prefetch(input + std::min(offset + PrefetchBytes, kInputBytes));
        uint64_t word = 0;
        std::memcpy(&word, input + offset, sizeof word);
        total += word;
      }
    }
  }
  asm volatile("" : : "r"(total));
}

struct Candidate {
  std::string name;
  void (*read)(const Inputs&) = nullptr;
  const Kernel* kernel = nullptr;
  DataType type = DataType::Float32;
  std::vector<double> rates{};  // in GB of input per second

  void time(const std::vector<Shard>& shards) {
    const cli::Stopwatch clock;
    for (const auto& [inputs, output] : shards) {
      if (read != nullptr) {
        read(inputs);
      } else {
        combineWith(*kernel, {type, Reduction::Sum, inputs, output, kInputBytes / widthOf(type)});
      }
    }
    rates.push_back(kShards * kInputs * kInputBytes * 1e-9 / clock.elapsed().count());
  }
};

std::vector<Candidate> candidates() {
  std::vector<Candidate> all{{"read in turn", readAll<1, 0>},
                             {"read in turn, prefetching", readAll<1, 2048>},
                             {"read side by side", readAll<kInputs, 0>},
                             {"read side by side, prefetching", readAll<kInputs, 512>}};
  for (const Kernel* kernel : allKernels()) {
    if (!kernel->runsHere() || (kernel == &kScalarKernel && kernel != &bestKernel())) continue;
    for (const auto& [name, type] : {std::pair{"fp32", DataType::Float32},
                                     {"bf16", DataType::BFloat16},
                                     {"fp16", DataType::Float16},
                                     {"fp8 e4m3", DataType::Float8E4M3}}) {
      all.push_back({base::format("{} sum, {}", name, kernel->name), nullptr, kernel, type});
    }
  }
  return all;
}

void run() {
  // Laid out as a reducer's buffers are. 0x3c repeated is a normal number in every format.
  constexpr size_t kStride = kInputBytes + kGapBytes;
  std::vector storage(kShards * (kInputs + 1) * kStride, std::byte{0x3c});
  std::byte* next = storage.data() + -reinterpret_cast<uintptr_t>(storage.data()) % kGapBytes;
  std::vector<Shard> shards(kShards);
  for (auto& [inputs, output] : shards) {
    for (const std::byte*& input : inputs) input = std::exchange(next, next + kStride);
    output = std::exchange(next, next + kStride);
  }

  std::vector<Candidate> all = candidates();
  for (int round = 0; round < kRounds; ++round) {
    for (Candidate& candidate : all) candidate.time(shards);
  }

  double bestRead = 0;
  for (const Candidate& candidate : all) {
    if (candidate.read != nullptr) bestRead = std::max(bestRead, cli::median(candidate.rates));
  }
  std::printf("%zu shards of %zu inputs of %zu KiB, medians of %d rounds\n", kShards, kInputs, kInputBytes >> 10,
              kRounds);
  for (const Candidate& candidate : all) {
    const double rate = cli::median(candidate.rates);
    std::printf("%-32s %6.1f GB/s %4.0f%% of the best read\n", candidate.name.c_str(), rate, 100 * rate / bestRead);
  }
}

}  // namespace
}  // namespace weft::reduce

int main() { weft::reduce::run(); }
