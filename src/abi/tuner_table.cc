// The exported tuners. They apply plugin/tuning.h to NCCL's cost table.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "abi/barrier.h"
#include "abi/checks.h"
#include "nccl/tuner.h"
#include "plugin/plugin.h"
#include "plugin/tuning.h"

namespace weft::abi {
namespace {

using plugin::Schedule;

// The tuner's context for one communicator. That of a communicator within one host is null.
struct TunerContext {
  plugin::TunerPlan plan;
  size_t ranks;
  size_t nodes;
};

// Across hosts, NVLS goes through CollNet too.
constexpr bool usesCollNet(size_t algorithm) {
  return algorithm == nccl::kAlgorithmCollNetDirect || algorithm == nccl::kAlgorithmCollNetChain ||
         algorithm == nccl::kAlgorithmNvls;
}

class CostTable {
 public:
  CostTable(float* costs, size_t algorithms, size_t protocols)
      : costs_(costs, algorithms * protocols), protocols_(protocols), cheapest_(findCheapest()) {}

  // The algorithm of the cheapest entry, which NCCL will choose.
  [[nodiscard]] std::optional<size_t> algorithm() const {
    return costs_[cheapest_] >= 0 ? std::optional(cheapest_ / protocols_) : std::nullopt;
  }

  [[nodiscard]] std::optional<float> estimate(Schedule schedule) const {
    const float cost = costs_[indexOf(schedule)];
    return cost >= 0 ? std::optional(cost) : std::nullopt;
  }

  // Rules out the other protocols, unless that would leave no choice, as when NCCL_PROTO allows nothing else.
  void keepOnly(plugin::LowLatencyProtocols kept, float disabledCost) {
    const auto isKept = [&](size_t index) {
      const size_t protocol = index % protocols_;
      return (protocol != nccl::kProtocolLl || kept.ll) && (protocol != nccl::kProtocolLl128 || kept.ll128);
    };
    bool leavesAChoice = false;
    for (size_t index = 0; index < costs_.size(); ++index) leavesAChoice |= isKept(index) && costs_[index] >= 0;
    for (size_t index = 0; leavesAChoice && index < costs_.size(); ++index) {
      if (!isKept(index) && costs_[index] >= 0) costs_[index] = disabledCost;
    }
    cheapest_ = findCheapest();
  }

  // Empty if nothing but CollNet is allowed.
  [[nodiscard]] std::optional<float> bestWithoutCollNet() const {
    std::optional<float> best;
    for (size_t index = 0; index < costs_.size(); ++index) {
      const float cost = costs_[index];
      if (!usesCollNet(index / protocols_) && cost >= 0) best = std::min(cost, best.value_or(cost));
    }
    return best;
  }

  void ruleOutCollNet(float disabledCost) {
    for (size_t index = 0; index < costs_.size(); ++index) {
      if (usesCollNet(index / protocols_) && costs_[index] >= 0) costs_[index] = disabledCost;
    }
    cheapest_ = findCheapest();
  }

  // Makes this entry the cheapest by the smallest margin, since NCCL reports the winning cost as its time estimate.
  void prefer(Schedule schedule) {
    if (indexOf(schedule) != cheapest_) costs_[indexOf(schedule)] = std::nextafter(costs_[cheapest_], 0.0F);
    cheapest_ = indexOf(schedule);
  }

 private:
  [[nodiscard]] size_t indexOf(Schedule schedule) const {
    return (schedule == Schedule::Ring ? nccl::kAlgorithmRing : nccl::kAlgorithmTree) * protocols_ +
           (schedule == Schedule::TreeLl ? nccl::kProtocolLl : nccl::kProtocolSimple);
  }

  [[nodiscard]] size_t findCheapest() const {
    const auto cheaper = [](float a, float b) { return a >= 0 && (b < 0 || a < b); };
    return static_cast<size_t>(std::min_element(costs_.begin(), costs_.end(), cheaper) - costs_.begin());
  }

  std::span<float> costs_;
  size_t protocols_;
  size_t cheapest_;
};

// Only an all-reduce can gain: in the other collectives a ring moves no more bytes than CollNet.
void keepCollNetOnlyIfItWins(const TunerContext& tuner, int collective, CostTable& table) {
  const std::optional<size_t> planned = table.algorithm();
  if (!tuner.plan.aggregators || !planned || !usesCollNet(*planned)) return;
  const std::optional<float> bestOther = table.bestWithoutCollNet();
  if (!bestOther) return;
  const float ring = table.estimate(Schedule::Ring).value_or(*bestOther);
  if (collective == nccl::kAllReduce && plugin::collNetWins(tuner.nodes, *tuner.plan.aggregators, ring, *bestOther))
    return;
  table.ruleOutCollNet(tuner.plan.disabledCost);
}

Status startTuning(std::optional<uint64_t> commId, size_t ranks, size_t nodes, void** context) {
  if (context == nullptr) return refuseNull("the tuner's init", "ctx");
  *context = nullptr;
  const plugin::TunerPlan plan = plugin::Plugin::instance().tunerPlanFor(commId, {ranks, nodes});
  if (nodes > 1) *context = new TunerContext{plan, ranks, nodes};
  return Status::Ok;
}

Status initTunerV3(size_t ranks, size_t nodes, nccl::Logger /*logger*/, void** context) {
  return startTuning(std::nullopt, ranks, nodes, context);
}

Status initTuner(void** context, uint64_t commId, size_t ranks, size_t nodes, nccl::Logger /*logger*/,
                 void* /*nvlDomains*/, void* /*constants*/) {
  return startTuning(commId, ranks, nodes, context);
}

Status getCollInfo(void* context, int collective, size_t bytes, int /*pipelined*/, float* costs, int algorithms,
                   int protocols, int /*registered*/, int* channels) {
  if (costs == nullptr || channels == nullptr) return refuseNull("getCollInfo", "collCostTable or nChannels");
  const bool understood = algorithms > int{nccl::kAlgorithmRing} && protocols > int{nccl::kProtocolSimple};
  if (context == nullptr || !understood) return Status::Ok;
  CostTable table(costs, static_cast<size_t>(algorithms), static_cast<size_t>(protocols));
  const auto& tuner = *static_cast<const TunerContext*>(context);
  const auto& [plan, ranks, nodes] = tuner;
  table.keepOnly(plan.protocols, plan.disabledCost);
  keepCollNetOnlyIfItWins(tuner, collective, table);
  if (!plan.advisesSchedule) return Status::Ok;
  const std::optional<size_t> planned = table.algorithm();
  if (planned != nccl::kAlgorithmTree && planned != nccl::kAlgorithmRing && planned != nccl::kAlgorithmPat) {
    return Status::Ok;
  }
  std::optional<int> advised;
  if (collective == nccl::kAllReduce) {
    const std::optional<plugin::AllReduceAdvice> better = plugin::adviseAllReduce(
        {ranks, nodes}, bytes,
        {table.estimate(Schedule::TreeLl), table.estimate(Schedule::TreeSimple), table.estimate(Schedule::Ring)});
    if (better) {
      table.prefer(better->schedule);
      if (better->onOneChannel) advised = 1;
    }
  }
  const bool onTree = table.algorithm() == nccl::kAlgorithmTree;
  const bool passesAll = onTree || collective == nccl::kBroadcast || collective == nccl::kReduce;
  if (!advised) advised = plugin::adviseChannels({ranks, nodes}, bytes, passesAll ? bytes : bytes / ranks, onTree);
  if (advised && plan.mostChannels > 0) *channels = std::min(*advised, plan.mostChannels);
  return Status::Ok;
}

Status getCollInfoV3(void* context, int collective, size_t bytes, int pipelined, float* costs, int algorithms,
                     int protocols, int* channels) {
  return getCollInfo(context, collective, bytes, pipelined, costs, algorithms, protocols, 0, channels);
}

Status finalizeTuner(void* context) {
  delete static_cast<TunerContext*>(context);
  return Status::Ok;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] constinit const nccl::TunerV3 ncclTunerPlugin_v3{
    "weft", Entry<initTunerV3>::call, Entry<getCollInfoV3>::call, Entry<finalizeTuner>::call};

extern "C" [[gnu::visibility("default")]] constinit const nccl::TunerV5 ncclTunerPlugin_v5{
    "weft", Entry<initTuner>::call, Entry<getCollInfo>::call, Entry<finalizeTuner>::call};

}  // namespace weft::abi
