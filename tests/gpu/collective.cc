#include "gpu/collective.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <random>
#include <vector>

namespace weft::gpu {
namespace {

constexpr Element kUpperHalf = 0xffff0000;

// Sixteen random bits pick a normally distributed float.
Element normalFloat(uint32_t bits) {
  static const std::vector<float> kSamples = [] {
    std::mt19937 engine;  // NOLINT(cert-msc32-c,cert-msc51-cpp): all ranks must draw the same
    std::normal_distribution<float> normal;
    std::vector<float> samples(size_t{1} << 16);
    std::ranges::generate(samples, [&] { return normal(engine); });
    return samples;
  }();
  return std::bit_cast<Element>(kSamples[bits & 0xffff]);
}

// `floatOf` takes one float out of an element.
bool isRoundedSum(const Operation& operation, size_t index, Element got, double unitRoundoff, auto floatOf) {
  double sum = 0;
  double magnitude = 0;
  for (int rank = 0; rank < operation.ranks; ++rank) {
    const double term = floatOf(operation.input(rank, index));
    sum += term;
    magnitude += std::abs(term);
  }
  return std::abs(floatOf(got) - sum) <= (operation.ranks - 1) * unitRoundoff * magnitude;
}

bool isSum(const Operation& operation, size_t index, Element got) {
  if (operation.values == Values::Random) {
    for (int rank = 0; rank < operation.ranks; ++rank) got -= operation.input(rank, index);
    return got == 0;
  }
  const auto whole = [](Element element) { return double{std::bit_cast<float>(element)}; };
  if (operation.values != Values::Bf16) return isRoundedSum(operation, index, got, 0x1p-24, whole);
  return isRoundedSum(operation, index, got, 0x1p-8, [&](Element element) { return whole(element & kUpperHalf); }) &&
         isRoundedSum(operation, index, got, 0x1p-8, [&](Element element) { return whole(element << 16); });
}

}  // namespace

size_t Operation::inputCount() const {
  const bool scatters = collective == Collective::ReduceScatter || collective == Collective::AllToAll;
  return scatters ? count * static_cast<size_t>(ranks) : count;
}

size_t Operation::outputCount() const {
  const bool gathers = collective == Collective::AllGather || collective == Collective::AllToAll;
  return gathers ? count * static_cast<size_t>(ranks) : count;
}

// Not linear in any argument, so that errors do not cancel in a sum.
Element Operation::input(int rank, size_t index) const {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  const uint64_t spread = (uint64_t{round} << 44 | static_cast<uint64_t>(rank) << 36 | index) * kGoldenRatio;
  const auto bits = static_cast<Element>((spread ^ spread >> 32) * kGoldenRatio >> 32);
  switch (values) {
    case Values::Random:
      return bits;
    case Values::Bf16:
      return (normalFloat(bits) & kUpperHalf) | normalFloat(bits >> 16) >> 16;
    case Values::Fp32:
      return (normalFloat(bits) & kUpperHalf) | bits >> 16;
    case Values::Bf16InFp32:
      return normalFloat(bits) & kUpperHalf;
  }
  __builtin_unreachable();
}

bool Operation::isRightOutput(int rank, size_t index, Element got) const {
  const size_t ownShare = static_cast<size_t>(rank) * count;
  switch (collective) {
    case Collective::AllReduce:
      return isSum(*this, index, got);
    case Collective::AllGather:
      return got == input(static_cast<int>(index / count), index % count);
    case Collective::ReduceScatter:
      return isSum(*this, ownShare + index, got);
    case Collective::Broadcast:
      return got == input(root(), index);
    case Collective::AllToAll:
      return got == input(static_cast<int>(index / count), ownShare + index % count);
  }
  __builtin_unreachable();
}

}  // namespace weft::gpu
