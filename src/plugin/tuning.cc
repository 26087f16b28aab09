#include "plugin/tuning.h"

namespace weft::plugin {
namespace {

constexpr size_t kKiB = 1024;

// A ring has every rank send and receive in every step, on one thread, where a tree takes turns.
constexpr float kRingSurchargeMicroseconds = 100;
// LL saves a few microseconds per hop, but doubles the bytes, and the GPU polls each word of them in host memory.
constexpr size_t kMostLlBytes = 4 * kKiB;
// One channel can use all lanes, so more only cut the messages smaller. Above these sizes they pay all the same: a
// tree's second channel loads other links, and each channel copies only a few GB/s between the GPU and the host.
constexpr size_t kMostBytesForOneTree = 128 * kKiB;
constexpr size_t kMostBytesForOneRing = 256 * kKiB;
constexpr size_t kMostBytesForTwoChannels = 4096 * kKiB;

}  // namespace

std::optional<Schedule> adviseSchedule(size_t bytes, const Estimates& estimates) {
  const auto& [treeLl, treeSimple, ringSimple] = estimates;
  if (!treeSimple || (ringSimple && *treeSimple >= *ringSimple + kRingSurchargeMicroseconds)) return std::nullopt;
  return treeLl && bytes <= kMostLlBytes ? Schedule::TreeLl : Schedule::TreeSimple;
}

std::optional<int> adviseChannels(size_t bytesPerStep, bool onTree) {
  if (bytesPerStep <= (onTree ? kMostBytesForOneTree : kMostBytesForOneRing)) return 1;
  return bytesPerStep <= kMostBytesForTwoChannels ? std::optional(2) : std::nullopt;
}

// Without our tuner, smaller calls would be cut up too.
std::string_view leastChannels(const base::Environment& environment) {
  for (const char* name : {"NCCL_MIN_NCHANNELS", "NCCL_MAX_NCHANNELS", "NCCL_MIN_NRINGS", "NCCL_MAX_NRINGS",
                           "NCCL_MIN_CTAS", "NCCL_MAX_CTAS", "NCCL_TUNER_PLUGIN"}) {
    if (!base::lookUp(environment, name).empty()) return {};
  }
  return "4";
}

}  // namespace weft::plugin
