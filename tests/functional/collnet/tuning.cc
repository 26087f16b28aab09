// NCCL, left alone, gives CollNet every call. The tuner leaves it those that it speeds up, alike on all ranks.
#include <dlfcn.h>

#include <algorithm>
#include <array>

#include "functional/collnet/scenarios.h"
#include "functional/harness/calling.h"
#include "nccl/tuner.h"

namespace weft::functional {
namespace {

// The tuner of the communicator that this thread has started the plugin for.
class Tuner {
 public:
  Tuner(size_t ranks, size_t nodes) {
    CHECK_OK(table_.init(&context_, /*commId=*/1, ranks, nodes, pluginLogger(), nullptr, nullptr));
  }
  Tuner(const Tuner&) = delete;
  Tuner& operator=(const Tuner&) = delete;
  ~Tuner() {
    table_.finalize(context_);
    dlclose(library_);
  }

  // The costs are about those that NCCL reckons for four nodes on 10 Gbit/s.
  [[nodiscard]] bool choosesCollNet(size_t bytes, int collective = nccl::kAllReduce, bool allowsRing = true) const {
    constexpr size_t kAlgorithms = 7;
    constexpr size_t kProtocols = 3;
    constexpr size_t kChain = nccl::kAlgorithmCollNetChain * kProtocols + nccl::kProtocolSimple;
    std::array<float, kAlgorithms * kProtocols> costs{};
    costs.fill(-1);
    const float wire = static_cast<float>(bytes) / 1200;
    costs[kChain] = 14 + wire;
    if (allowsRing) costs[nccl::kAlgorithmRing * kProtocols + nccl::kProtocolSimple] = 130 + 1.5F * wire;
    int channels = 0;
    CHECK_OK(table_.getCollInfo(context_, collective, bytes, 1, costs.data(), kAlgorithms, kProtocols, 0, &channels));
    std::ranges::replace(costs, -1.0F, 1e30F);
    return std::ranges::min_element(costs) == &costs[kChain];
  }

 private:
  void* library_ = openPlugin();
  const nccl::TunerV5& table_ = *static_cast<const nccl::TunerV5*>(dlsym(library_, "ncclTunerPlugin_v5"));
  void* context_ = nullptr;
};

void offloadsOnlyLargeAllReduces(Rank& self) {
  Job job(self, 3);
  {
    const std::unique_ptr<CollNet> plugin = startCollNet(kFirstAbiWithFinalize);
    Group group(self, *plugin, inOrder(3));
    CHECK_OK(group.connect());
    const Tuner tuner(3, 3);
    CHECK(tuner.choosesCollNet(25 * kMiB));
    CHECK(!tuner.choosesCollNet(8));
    CHECK(!tuner.choosesCollNet(64 * kKiB));
    CHECK(!tuner.choosesCollNet(25 * kMiB, nccl::kAllGather));
    CHECK(tuner.choosesCollNet(8, nccl::kAllReduce, /*allowsRing=*/false));
    self.barrier();
  }
  if (self.index() == 0) job.aggregators().resize(1);
  self.barrier();
  const std::unique_ptr<CollNet> plugin = startCollNet(kFirstAbiWithFinalize);
  Group group(self, *plugin, inOrder(3));
  CHECK_OK(group.connect());
  CHECK(!Tuner(3, 3).choosesCollNet(25 * kMiB));
  // On larger nodes some ranks are in no group, and cannot know that two aggregators are gone.
  CHECK(Tuner(24, 3).choosesCollNet(25 * kMiB));
  self.barrier();
}

void leavesEmbeddedReducersUnlessAsked(Rank& /*self*/) {
  for (const bool asks : {false, true}) {
    setVariable("NCCL_ALGO", asks ? "Ring,CollnetChain" : "");
    const std::unique_ptr<CollNet> plugin = startCollNet(kFirstAbiWithFinalize);
    const Tuner tuner(4, 4);
    CHECK_EQ(tuner.choosesCollNet(8), asks);
    CHECK_EQ(tuner.choosesCollNet(25 * kMiB), asks);
  }
}

void saysOnceThatItWasNeverUsed(Rank& self) {
  Job job(self);
  job.plugin();
  const Log log;
  for (int round = 0; round < 2; ++round) {
    const Group unused(job, inOrder(1, self.index()));
    Group other(job, inOrder(1, self.index()));
    if (self.index() == 1) exercise(other);
  }
  CHECK_EQ(log.warnings({"collnet", "never used"}).size(), self.index() == 0 ? 1 : 0);
}

}  // namespace

void addCollNetTuningScenarios(Scenarios& scenarios) {
  scenarios.push_back({"collnet/tuning/aggregators", 3, Untouched, offloadsOnlyLargeAllReduces});
  scenarios.push_back({"collnet/tuning/embedded", 1, Untouched, leavesEmbeddedReducersUnlessAsked});
  scenarios.push_back({"collnet/tuning/never-used", 2, Untouched, saysOnceThatItWasNeverUsed});
}

}  // namespace weft::functional
