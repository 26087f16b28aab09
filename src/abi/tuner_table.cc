// The exported tuner. Only from v5 on does NCCL say which communicator it is for, and so whether that one uses Weft.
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

// A communicator that gets no advice has a null context.
struct Advised {
  size_t ranks;
};

class CostTable {
 public:
  CostTable(float* costs, size_t algorithms, size_t protocols)
      : costs_(costs, algorithms * protocols), protocols_(protocols), cheapest_(findCheapest()) {}

  // The one that NCCL will take.
  [[nodiscard]] std::optional<size_t> algorithm() const {
    return costs_[cheapest_] >= 0 ? std::optional(cheapest_ / protocols_) : std::nullopt;
  }

  [[nodiscard]] std::optional<float> estimate(Schedule schedule) const {
    const float cost = costs_[indexOf(schedule)];
    return cost >= 0 ? std::optional(cost) : std::nullopt;
  }

  // By as little as possible, since NCCL also reports the winning cost as its estimate.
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

Status initTuner(void** context, uint64_t commId, size_t ranks, size_t nodes, nccl::Logger /*logger*/,
                 void* /*nvlDomains*/, void* /*constants*/) {
  if (context == nullptr) return refuseNull("the tuner's init", "ctx");
  *context = nullptr;
  if (plugin::canAdvise(ranks, nodes) && plugin::Plugin::instance().carriesOverSockets(commId)) {
    *context = new Advised{ranks};
  }
  return Status::Ok;
}

Status getCollInfo(void* context, int collective, size_t bytes, int /*pipelined*/, float* costs, int algorithms,
                   int protocols, int /*registered*/, int* channels) {
  if (costs == nullptr || channels == nullptr) return refuseNull("getCollInfo", "collCostTable or nChannels");
  const bool understood = algorithms > int{nccl::kAlgorithmRing} && protocols > int{nccl::kProtocolSimple};
  if (context == nullptr || !understood) return Status::Ok;
  CostTable table(costs, static_cast<size_t>(algorithms), static_cast<size_t>(protocols));
  const std::optional<size_t> planned = table.algorithm();
  if (planned != nccl::kAlgorithmTree && planned != nccl::kAlgorithmRing && planned != nccl::kAlgorithmPat) {
    return Status::Ok;
  }
  if (collective == nccl::kAllReduce) {
    const std::optional<Schedule> better = plugin::adviseSchedule(
        bytes,
        {table.estimate(Schedule::TreeLl), table.estimate(Schedule::TreeSimple), table.estimate(Schedule::Ring)});
    if (better) table.prefer(*better);
  }
  const bool onTree = table.algorithm() == nccl::kAlgorithmTree;
  const bool passesAll = onTree || collective == nccl::kBroadcast || collective == nccl::kReduce;
  const size_t bytesPerStep = passesAll ? bytes : bytes / static_cast<const Advised*>(context)->ranks;
  *channels = plugin::adviseChannels(bytesPerStep, onTree).value_or(*channels);
  return Status::Ok;
}

Status finalizeTuner(void* context) {
  delete static_cast<Advised*>(context);
  return Status::Ok;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] constinit const nccl::TunerV5 ncclTunerPlugin_v5{
    "weft", Entry<initTuner>::call, Entry<getCollInfo>::call, Entry<finalizeTuner>::call};

}  // namespace weft::abi
