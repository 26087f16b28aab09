// NCCL, left alone, gives CollNet every call. The tuner leaves it those that it speeds up, alike on all ranks.
#include <dlfcn.h>

#include <algorithm>
#include <array>

#include "functional/collnet/scenarios.h"
#include "functional/harness/calling.h"
#include "functional/harness/network.h"
#include "nccl/collnet.h"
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

// Starts one more communicator, with a logger from which the plugin takes its caller for NCCL 2.28.
class AsNccl {
 public:
  AsNccl() {
    void* nccl = dlopen("tests/fake_gpu/.libs/libnccl.so", RTLD_NOW);
    CHECK(nccl != nullptr);
    const auto wrapLogger = reinterpret_cast<nccl::Logger (*)(nccl::Logger)>(dlsym(nccl, "wrapLogger"));
    CHECK_OK(table_.init(&context_, /*commId=*/1, wrapLogger(pluginLogger())));
  }
  AsNccl(const AsNccl&) = delete;
  AsNccl& operator=(const AsNccl&) = delete;
  ~AsNccl() {
    table_.finalize(context_);
    dlclose(library_);
  }

 private:
  void* library_ = openPlugin();
  const nccl::CollNetV11& table_ = *static_cast<const nccl::CollNetV11*>(dlsym(library_, "ncclCollNetPlugin_v11"));
  void* context_ = nullptr;
};

// Host 3 has three aggregators, which so share one link. Either that link is slow, or those of the three ranks are. In
// the second case the aggregators gain a third, which a busy host can hide.
void keepsOnlyAggregatorsThatBeatTheRing(Rank& self, bool theirLinkIsFast) {
  const int mbits = theirLinkIsFast ? 40 : 60;
  setVariable("WEFT_TOKEN", "secret");
  const bool isRank = self.index() < 3;
  const Network network(self, rails(self, 1, isRank == theirLinkIsFast ? mbits : 0));
  Job job(self);
  for (int i = 0; i < 3; ++i)
    job.addAggregator(3, isRank ? "" : job.aggregators().emplace_back(railAddress(3, 0)).address());
  if (isRank) {
    job.plugin();
    const AsNccl nccl;
    const Log log;
    Group group(self, job.plugin(), inOrder(3));
    const bool isKept = group.connect() == Result::Success;
    self.tell((self.index() + 1) % 3, isKept);
    CHECK_EQ(self.hear<bool>((self.index() + 2) % 3), isKept);
    CHECK(theirLinkIsFast || !isKept);
    CHECK_EQ(log.warnings({"collnet is not used: the aggregators all-reduce"}).size(), isKept ? 0 : 1);
    if (isKept) {
      exercise(group);
      group.closeOn("3 aggregators");
    }
  }
  self.barrier();
}

void declinesUnlessAsked(Rank& self, const char* tuner, const char* reason) {
  setVariable("NCCL_TUNER_PLUGIN", tuner);
  Job job(self);
  job.plugin();
  for (const bool asks : {false, true}) {
    setVariable("NCCL_ALGO", asks ? "allreduce:collnetchain" : "");
    const AsNccl nccl;
    Group group(self, job.plugin(), inOrder(1));
    const Log log;
    CHECK_EQ(group.connect() == Result::Success, asks);
    CHECK_EQ(log.warnings({reason, "NCCL_ALGO"}).size(), asks ? 0 : 1);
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
  scenarios.push_back(
      {"collnet/tuning/faster", 4, Untouched, [](Rank& self) { keepsOnlyAggregatorsThatBeatTheRing(self, true); }});
  scenarios.push_back(
      {"collnet/tuning/slower", 4, Untouched, [](Rank& self) { keepsOnlyAggregatorsThatBeatTheRing(self, false); }});
  scenarios.push_back({"collnet/tuning/no-tuner", 1, Untouched,
                       [](Rank& self) { declinesUnlessAsked(self, "none", "does not use Weft's tuner"); }});
  scenarios.push_back({"collnet/tuning/no-gain", 1, Untouched,
                       [](Rank& self) { declinesUnlessAsked(self, "", "with 0 aggregators"); }});
  scenarios.push_back({"collnet/tuning/never-used", 2, Untouched, saysOnceThatItWasNeverUsed});
}

}  // namespace weft::functional
