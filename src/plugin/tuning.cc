#include "plugin/tuning.h"

#include <algorithm>

#include "base/text.h"
#include "coll/gain.h"

namespace weft::plugin {
namespace {

constexpr size_t kKiB = 1024;

// Added to NCCL's estimate for a ring. There each rank's one proxy thread sends and receives in every step; in a tree
// it does one or the other.
constexpr float kRingSurchargeMicroseconds = 100;
// LL saves a few microseconds per hop, but doubles the bytes, and the GPU polls each word of them in host memory.
constexpr size_t kMostLlBytes = 4 * kKiB;
// One channel can use all lanes, so more channels only make the messages smaller. Above these sizes they help anyway: a
// tree's second channel uses other links, and each channel copies only a few GB/s between the GPU and the host.
constexpr size_t kMostBytesForOneTree = 128 * kKiB;
constexpr size_t kMostBytesForOneRing = 256 * kKiB;
constexpr size_t kMostBytesForTwoChannels = 4096 * kKiB;
// Between two ranks, two trees that point opposite ways send what a ring does. Once there are enough chunks to fill
// them, they move more between the GPU and the host, since each adds and hands out at the same time.
constexpr size_t kFewestBytesForTwoTrees = 16384 * kKiB;
// Where a node has several ranks, channels also spread the work over their NICs.
constexpr size_t kMostBytesForFewNics = 1024 * kKiB;
// What CollNet takes beyond its time on the wire: NCCL pads each call to 32 KiB, a reducer serves the ranks in turn,
// and no result starts back before a whole shard has come from every rank.
constexpr float kCollNetSurchargeMicroseconds = 200;

int mostChannelsToAdvise(const base::Environment& environment) {
  for (const char* name : {"NCCL_MIN_NCHANNELS", "NCCL_MIN_NRINGS", "NCCL_MIN_CTAS"}) {
    if (base::positiveNumber(environment, name) > 1U) return 0;
  }
  for (const char* name : {"NCCL_MAX_NCHANNELS", "NCCL_MAX_NRINGS", "NCCL_MAX_CTAS"}) {
    if (base::positiveNumber(environment, name) == 1U) return 1;
  }
  return 2;
}

// A tree on one channel has the fewest and largest messages. But between two nodes the way back is idle until its first
// chunk has arrived, so the link must be fast.
bool oneTreeWins(Spread spread, size_t bytes, float ringSimple) {
  constexpr size_t kChunkBytes = 512 * kKiB;
  constexpr size_t kMostBytes = 8192 * kKiB;
  constexpr float kGainMicroseconds = 130;
  if (bytes == 0 || bytes > (spread.ranks == 2 ? kMostBytes : kMostBytesForOneTree)) return false;
  const auto ranks = static_cast<float>(spread.ranks);
  const float oneWay = ringSimple * ranks / (2 * (ranks - 1));
  return oneWay * static_cast<float>(std::min(bytes, kChunkBytes)) / static_cast<float>(bytes) < kGainMicroseconds;
}

}  // namespace

TunerPlan planTuner(const base::Environment& environment, const fabric::Traits& traits, bool splitsDevices,
                    bool hasDefaultTuner) {
  const std::string_view named = base::lookUp(environment, "NCCL_TUNER_PLUGIN");
  TunerPlan plan;
  plan.isChosen = named.empty() ? !hasDefaultTuner : named.find("weft") != std::string_view::npos;
  plan.protocols = safeOn(traits);
  plan.advisesSchedule = plan.isChosen && traits.cpuCopies;
  // On tcp LL128 is safe, but each of its larger messages costs a round trip and a copy.
  if (plan.advisesSchedule) plan.protocols.ll128 = false;
  if (plan.advisesSchedule && !splitsDevices) plan.mostChannels = mostChannelsToAdvise(environment);
  return plan;
}

std::optional<AllReduceAdvice> adviseAllReduce(Spread spread, size_t bytes, const Estimates& estimates) {
  const auto& [treeLl, treeSimple, ringSimple] = estimates;
  if (!treeSimple) return std::nullopt;
  const bool beatsRing = !ringSimple || *treeSimple < *ringSimple + kRingSurchargeMicroseconds;
  if (beatsRing && treeLl && bytes <= kMostLlBytes) return AllReduceAdvice{Schedule::TreeLl};
  // Between two nodes a tree sends each byte once each way, which is half of what NCCL reckons. A ring sends as much
  // with two ranks, and up to twice as much with more.
  if (spread.nodes == 2 && ringSimple) {
    if (oneTreeWins(spread, bytes, *ringSimple)) return AllReduceAdvice{Schedule::TreeSimple, true};
    if (spread.ranks > 2 || bytes >= kFewestBytesForTwoTrees) return AllReduceAdvice{Schedule::TreeSimple};
  }
  return beatsRing ? std::optional(AllReduceAdvice{Schedule::TreeSimple}) : std::nullopt;
}

// The form is [COLLECTIVE:][^]NAME,NAME;... Across hosts, NVLS uses CollNet too.
bool asksForCollNet(std::string_view ncclAlgo) {
  const std::string text = base::lowercase(ncclAlgo);
  for (std::string_view entry : base::split(text, ';')) {
    entry = base::trim(entry.substr(entry.find(':') + 1));
    if (entry.starts_with('^')) {
      const std::vector<std::string_view> excluded = base::split(entry.substr(1), ',');
      if (std::ranges::count(excluded, "ring") > 0 && std::ranges::count(excluded, "tree") > 0) return true;
      continue;
    }
    for (const std::string_view name : base::split(entry, ',')) {
      if (name.starts_with("collnet") || name == "nvls") return true;
    }
  }
  return false;
}

// NCCL's own estimate for CollNet is of no use here, since it rounds the link's speed up by a factor of 1 to 5.
bool collNetWins(size_t nodes, size_t aggregators, float ringSimple, float bestOther) {
  const std::optional<float> fraction = coll::fractionOfRingTime(nodes, aggregators);
  return fraction && *fraction * ringSimple + kCollNetSurchargeMicroseconds < bestOther;
}

std::optional<int> adviseChannels(Spread spread, size_t bytes, size_t bytesPerStep, bool onTree) {
  if (spread.ranks > spread.nodes) {
    if (bytes > kMostBytesForFewNics) return std::nullopt;
    bytesPerStep = bytes;
  }
  if (bytesPerStep <= (onTree ? kMostBytesForOneTree : kMostBytesForOneRing)) return 1;
  return bytesPerStep <= kMostBytesForTwoChannels ? std::optional(2) : std::nullopt;
}

}  // namespace weft::plugin
