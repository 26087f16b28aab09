// Windows on the fake GPU, whose copies happen well after their calls.
#include <thread>

#include "functional/gpu/machine.h"
#include "functional/harness/calling.h"
#include "functional/one_sided/scenarios/scenarios.h"

namespace weft::functional {
namespace {

void checkGpuIsLeftAsItWas() {
  waitFor("every pushed context to be popped", [] { return gpu().pushedContexts == 0; });
  CHECK_EQ(gpu().retainedAllocations.load(), 0);
}

void runCases(Rank& self, OneSidedPlugin& plugin, Site data, Site signals, bool withSlowOnes = false) {
  {
    Team team(self, plugin, data, signals);
    for (const TeamCase& each : teamCases()) {
      if (self.abi() < each.firstAbi || (each.isSlowOnAGpu && !withSlowOnes)) continue;
      trace(each.name);
      runTeamCase(each, team);
    }
  }
  checkGpuIsLeftAsItWas();
}

void stagesEverything(Rank& self) {
  const Site onGpu{&loadGpu(Vendor::Cuda)};
  OneSidedPlugin plugin(self);
  runCases(self, plugin, onGpu, onGpu, true);
}

// Inline values come from host memory, and under CUDA graphs host RMA's signals lie there.
void mixesHostAndGpu(Rank& self, bool asDmaBuf = false) {
  const Site onGpu{&gpu(), asDmaBuf};
  OneSidedPlugin plugin(self);
  runCases(self, plugin, self.index() == 0 ? onGpu : Site(), self.index() == 0 ? Site() : onGpu);
}

// NCCL zeroes its signals in the default stream, and registers them without waiting for that.
void waitsUntilSignalsAreZeroed(Rank& self) {
  loadGpu(Vendor::Cuda);
  OneSidedPlugin plugin(self);
  Team team(self, plugin);
  std::byte* const address = gpu().allocate(8, 0, false);
  auto* const word = reinterpret_cast<uint64_t*>(gpu().view(address));
  *word = 1000;
  gpu().defaultStreamIsBusy = true;
  std::thread memset([&] {
    sleepFor(self.index() == 1 ? 0.3 : 0);
    __atomic_store_n(word, 0, __ATOMIC_RELEASE);
    gpu().defaultStreamIsBusy = false;
  });
  void* window = nullptr;
  CHECK_OK(team.table().regMrSym(team.comm(), {address, 8, nccl::kPtrCuda, nccl::kWindowIsStrictlyOrdered}, window));
  team.put({.rank = self.next(), .signal = {{window, 0}, nccl::kSignalAdd, 5}});
  team.synchronize();
  memset.join();
  CHECK_EQ(__atomic_load_n(word, __ATOMIC_ACQUIRE), 5);
  CHECK_OK(team.table().deregMrSym(team.comm(), window));
}

// No rank waits for the timeout, and the comm stays usable.
void failsAWindowOnEveryRank(Rank& self) {
  loadGpu(Vendor::Cuda).hasRoomForAContext = self.index() == 0;
  setVariable("WEFT_PEER_TIMEOUT", "0");
  OneSidedPlugin plugin(self);
  Team team(self, plugin);
  const Log log;
  void* window = nullptr;
  CHECK(team.table().regMrSym(team.comm(), {gpu().allocate(8, 0, false), 8, nccl::kPtrCuda}, window) !=
        Result::Success);
  log.checkOnlyWarning({"cannot register a window", self.index() == 0 ? "rank 1 has failed" : "CUDA context"});
  gpu().hasRoomForAContext = true;
  const Window signals(team, {&gpu()}, 8, nccl::kWindowIsStrictlyOrdered);
  team.put({.rank = self.next(), .signal = signals.increment(0)});
  team.synchronize();
  CHECK_EQ(signals.word(0), 1);
  checkGpuIsLeftAsItWas();
}

// Rank 0's copies wait, and later fail. A put is not done before its copy, and the fault reaches both ranks.
void reportsAFaultOfTheGpu(Rank& self) {
  const Site onGpu{&loadGpu(Vendor::Cuda)};
  OneSidedPlugin plugin(self);
  Team team(self, plugin, onGpu, onGpu);
  const Window data = team.window(4096);
  const Window signals = team.signals(1);
  team.synchronize();
  const Log log;
  self.barrier();
  if (self.index() == 0) {
    gpu().copiesAreHeld = true;
    team.put({1, data.at(0), data.at(0), 4096, signals.increment(0)});
    repeatFor(0.05, [&] { CHECK(!team.poll()); });
    gpu().copiesFail = true;
  }
  waitFor("the error", [&] {
    for (int spin = 0; spin < 100; ++spin) CHECK_OK(team.table().progress(team.block()));
    return team.hasError();
  });
  CHECK(!log.warnings({"one-sided operations", self.index() == 0 ? "a copy failed" : "given up"}).empty());
  CHECK_EQ(signals.word(0), 0);
  self.barrier();
}

void declinesOnAGpuThatCannotCopy(Rank& self, Vendor vendor, const char* cause) {
  setVariable("FAKE_CUDA", "20=3");
  setVariable("WEFT_ONE_SIDED", "on");
  loadGpu(vendor);
  const std::unique_ptr<Net> net = startNet(netAbiBeside(self.abi()));
  const Log log;
  void* instance = nullptr;
  CHECK(loadOneSided(self.abi())->init(instance, pluginLogger()) != Result::Success);
  log.checkOnlyWarning({"GIN and host RMA are not offered", cause});
}

// The NIC moves the data, so a put goes although no copy does.
void checkDataIsNotStaged(Rank& self, OneSidedPlugin& plugin, Site site) {
  Team team(self, plugin, site);
  SignalledPuts puts(team);
  gpu().copiesAreHeld = true;
  puts.start();
  puts.finish();
  gpu().copiesAreHeld = false;
}

void usesGpuDirect(Rank& self, const char* standIn, bool asDmaBuf, bool flushesByDriver) {
  const Site onGpu{&setUpMachine(standIn, Vendor::Cuda), asDmaBuf};
  setVariable("STANDIN_NICS", "2");
  if (flushesByDriver) setVariable("OFI_NCCL_CUDA_FLUSH_ENABLE", "1");
  OneSidedPlugin plugin(self);
  CHECK(variable("NCCL_SYM_GIN_KERNELS_ENABLE").empty());
  gpu().flushNeedsPushedContext = true;
  const size_t flushes = gpu().flushes;
  checkDataIsNotStaged(self, plugin, onGpu);
  runCases(self, plugin, onGpu, onGpu);
  CHECK_EQ(gpu().flushes > flushes, flushesByDriver);
}

// Rank 1's NICs cannot reach its GPU.
void joinsDirectAndStagedWindows(Rank& self) {
  const Site onGpu{&setUpMachine("cxi", Vendor::Cuda)};
  if (self.index() == 1) setVariable("STANDIN_GPU", "peermem dma-buf");
  OneSidedPlugin plugin(self);
  runCases(self, plugin, onGpu, onGpu);
}

}  // namespace

void addStagedWindowScenarios(Scenarios& scenarios) {
  const auto add = [&](const char* name, int ranks, Mode modes, const std::function<void(Rank&)>& run) {
    addForEachTable(scenarios, text("one-sided/staged-", name), ranks, modes, run);
  };
  add("cases", 3, AnyMode, stagesEverything);
  add("with-host", 2, AnyProtocol, [](Rank& self) {
    loadGpu(Vendor::Cuda);
    mixesHostAndGpu(self);
  });
  add("zeroing", 2, Rdma, waitsUntilSignalsAreZeroed);
  add("no-room", 2, Rdma, failsAWindowOnEveryRank);
  add("fault", 2, Rdma, reportsAFaultOfTheGpu);
  add("exclusive", 1, Untouched, [](Rank& self) { declinesOnAGpuThatCannotCopy(self, Vendor::Cuda, "compute mode"); });
  add("hip", 1, Untouched, [](Rank& self) { declinesOnAGpuThatCannotCopy(self, Vendor::Hip, "need CUDA"); });
}

void addGpuDirectWindowScenarios(Scenarios& scenarios) {
  const auto add = [&](const char* name, int abi, Mode modes, std::function<void(Rank&)> run) {
    scenarios.push_back({text("gpu/windows/", name), 2, modes, std::move(run), Load::Light, abi});
  };
  add("efa-direct", 14, Rdma, [](Rank& self) { usesGpuDirect(self, "efa-direct", true, false); });
  add("cxi", 13, SendRecv, [](Rank& self) { usesGpuDirect(self, "cxi", false, false); });
  add("flush-by-driver", 11, Rdma, [](Rank& self) { usesGpuDirect(self, "cxi", true, true); });
  add("beside-staged", 14, Rdma, joinsDirectAndStagedWindows);
  add("with-host", 13, Rdma, [](Rank& self) {
    setUpMachine("cxi", Vendor::Cuda);
    mixesHostAndGpu(self, true);
  });
}

}  // namespace weft::functional
