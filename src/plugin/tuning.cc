#include "plugin/tuning.h"

namespace weft::plugin {
namespace {

constexpr size_t kKiB = 1024;

// A ring has every rank send and receive in every step, on one thread, where a tree takes turns.
constexpr float kRingSurchargeMicroseconds = 100;
// LL saves a few microseconds per hop, but doubles the bytes, and the GPU polls each word of them in host memory.
constexpr size_t kMostLlBytes = 4 * kKiB;
// One channel can use all lanes, so a second only halves the messages. Above these sizes it pays all the same: a
// tree's second channel loads other links, and a ring's keeps the GPU busy.
constexpr size_t kMostBytesForOneTree = 128 * kKiB;
constexpr size_t kMostBytesPerStepForOneRing = 256 * kKiB;

}  // namespace

Advice adviseAllReduce(size_t ranks, size_t bytes, Schedule planned, const Estimates& estimates) {
  const auto& [treeLl, treeSimple, ringSimple] = estimates;
  std::optional<Schedule> better;
  if (treeSimple && (!ringSimple || *treeSimple < *ringSimple + kRingSurchargeMicroseconds)) {
    better = treeLl && bytes <= kMostLlBytes ? Schedule::TreeLl : Schedule::TreeSimple;
  }
  const bool ring = better.value_or(planned) == Schedule::Ring;
  return {better, bytes <= (ring ? ranks * kMostBytesPerStepForOneRing : kMostBytesForOneTree)};
}

}  // namespace weft::plugin
