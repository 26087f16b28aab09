// Tensors of the kinds that packing meets.
#pragma once

#include <algorithm>
#include <cstring>
#include <random>
#include <vector>

#include "pack/samples.h"

namespace weft::oracle {

struct Tensor {
  const char* name;
  double leastRatio;  // that packing must reach; zero if it must give up
  uint64_t (*wordAt)(size_t offset, std::mt19937_64& random);

  [[nodiscard]] std::vector<std::byte> make(size_t bytes) const {
    std::mt19937_64 random(bytes);
    std::vector<std::byte> made(bytes);
    for (size_t at = 0; at < bytes; at += 8) {
      const uint64_t word = wordAt(at, random);
      std::memcpy(&made[at], &word, std::min<size_t>(8, bytes - at));
    }
    return made;
  }
};

template <pack::Values Kind>
uint64_t sampled(size_t /*offset*/, std::mt19937_64& random) {
  return pack::sampleWord(Kind, random());
}

inline uint64_t sumsOfTwoBf16(size_t /*offset*/, std::mt19937_64& random) {
  const uint64_t bits = random();
  const auto term = [&](int shift) { return pack::fromBf16(pack::normalBf16(bits >> shift)); };
  return std::bit_cast<uint64_t>(std::array{term(0) + term(16), term(32) + term(48)});
}

// Cuts off the mantissa, and flushes subnormals.
inline uint64_t normalFp16(size_t /*offset*/, std::mt19937_64& random) {
  constexpr uint32_t kBiasGap = (127 - 15) << 23;
  uint64_t word = 0;
  for (int value = 0; value < 4; ++value) {
    const auto wide = static_cast<uint32_t>(pack::sampleWord(pack::Values::Fp32, random()));
    word = word << 16 | (wide >> 16 & 0x8000) | (std::max(wide & 0x7fffffff, kBiasGap) - kBiasGap) >> 13;
  }
  return word;
}

// Each layer of 100 kB has a scale of its own, and each row of 2 KiB varies that by up to four times.
inline uint64_t driftingBf16(size_t offset, std::mt19937_64& random) {
  const uint64_t smaller = offset / 100'000 * 7 % 20 + offset / 2048 % 3;
  return pack::sampleWord(pack::Values::Bf16, random()) - smaller * 0x0080008000800080;
}

inline uint64_t bf16AfterRelu(size_t /*offset*/, std::mt19937_64& random) {
  const uint64_t word = pack::sampleWord(pack::Values::Bf16, random());
  return word & ~((word >> 15 & 0x0001000100010001) * 0xffff);
}

inline constexpr std::array kTensors{
    Tensor{"bf16", 1.48, sampled<pack::Values::Bf16>},
    Tensor{"fp32", 1.19, sampled<pack::Values::Fp32>},
    Tensor{"bf16 in fp32", 2.95, sampled<pack::Values::Bf16InFp32>},
    Tensor{"sums of two such", 1.9, sumsOfTwoBf16},
    Tensor{"fp16", 1.15, normalFp16},
    Tensor{"drifting bf16", 1.38, driftingBf16},
    Tensor{"bf16 after ReLU", 2, bf16AfterRelu},
    Tensor{"zeros", 1000, [](size_t, std::mt19937_64&) { return uint64_t{0}; }},
    Tensor{"random bits", 0, sampled<pack::Values::RandomBits>},
};

}  // namespace weft::oracle
