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

  // Null for any other algorithm, such as CollNet's.
  [[nodiscard]] std::optional<Schedule> planned() const {
    if (costs_[cheapest_] < 0) return std::nullopt;
    if (cheapest_ / protocols_ == nccl::kAlgorithmRing) return Schedule::Ring;
    if (cheapest_ / protocols_ != nccl::kAlgorithmTree) return std::nullopt;
    return cheapest_ == indexOf(Schedule::TreeLl) ? Schedule::TreeLl : Schedule::TreeSimple;
  }

  [[nodiscard]] std::optional<float> estimate(Schedule schedule) const {
    const float cost = costs_[indexOf(schedule)];
    return cost >= 0 ? std::optional(cost) : std::nullopt;
  }

  // By as little as possible, since NCCL also reports the winning cost as its estimate.
  void prefer(Schedule schedule) {
    if (indexOf(schedule) != cheapest_) costs_[indexOf(schedule)] = std::nextafter(costs_[cheapest_], 0.0F);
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
  if (context == nullptr || collective != nccl::kAllReduce || !understood) return Status::Ok;
  CostTable table(costs, static_cast<size_t>(algorithms), static_cast<size_t>(protocols));
  const std::optional<Schedule> planned = table.planned();
  if (!planned) return Status::Ok;
  const plugin::Advice advice = plugin::adviseAllReduce(
      static_cast<const Advised*>(context)->ranks, bytes, *planned,
      {table.estimate(Schedule::TreeLl), table.estimate(Schedule::TreeSimple), table.estimate(Schedule::Ring)});
  if (advice.schedule) table.prefer(*advice.schedule);
  if (advice.oneChannel) *channels = 1;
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
