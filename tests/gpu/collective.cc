#include "gpu/collective.h"

namespace weft::gpu {
namespace {

Element sumOfInputs(const Operation& operation, size_t index) {
  Element sum = 0;
  for (int rank = 0; rank < operation.ranks; ++rank) sum += operation.input(rank, index);
  return sum;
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
  return static_cast<Element>((spread ^ spread >> 32) * kGoldenRatio >> 32);
}

Element Operation::output(int rank, size_t index) const {
  const size_t ownShare = static_cast<size_t>(rank) * count;
  switch (collective) {
    case Collective::AllReduce:
      return sumOfInputs(*this, index);
    case Collective::AllGather:
      return input(static_cast<int>(index / count), index % count);
    case Collective::ReduceScatter:
      return sumOfInputs(*this, ownShare + index);
    case Collective::Broadcast:
      return input(root(), index);
    case Collective::AllToAll:
      return input(static_cast<int>(index / count), ownShare + index % count);
  }
  __builtin_unreachable();
}

}  // namespace weft::gpu
