// When one-sided operations are offered, what they hold, and what `weft stats` sees of them.
#include <dlfcn.h>
#include <unistd.h>

#include "functional/harness/calling.h"
#include "functional/harness/network.h"
#include "functional/one_sided/scenarios/scenarios.h"
#include "functional/stats/reading.h"

namespace weft::functional {
namespace {

// From this one the plugin takes its caller for NCCL 2.28.
nccl::Logger loggerOfNccl228() {
  void* nccl = dlopen("tests/fake_gpu/.libs/libnccl.so", RTLD_NOW);
  CHECK(nccl != nullptr);
  return reinterpret_cast<nccl::Logger (*)(nccl::Logger)>(dlsym(nccl, "wrapLogger"))(pluginLogger());
}

void offersThemByDefaultOnlyUnderNccl228(Rank& self) {
  const std::unique_ptr<OneSidedTable> table = loadOneSided(self.abi());
  const auto isOffered = [&](nccl::Logger logger) {
    void* instance = nullptr;
    const Result result = table->init(instance, logger);
    CHECK_EQ(instance != nullptr, result == Result::Success);
    if (instance != nullptr) CHECK_OK(table->finalize(instance));
    return instance != nullptr;
  };
  const Log log;
  const std::unique_ptr<Net> net = startNet(netAbiBeside(self.abi()));
  CHECK(!isOffered(pluginLogger()) && !isOffered(pluginLogger()));
  CHECK_EQ(log.infos({"not offered", "WEFT_ONE_SIDED=on"}).size(), 1);
  CHECK(isOffered(loggerOfNccl228()));
  CHECK(variable("NCCL_SYM_GIN_KERNELS_ENABLE").empty());
  setVariable("WEFT_ONE_SIDED", "off");
  CHECK(!isOffered(loggerOfNccl228()));
  setVariable("WEFT_ONE_SIDED", "on");
  CHECK(isOffered(pluginLogger()));
  CHECK(variable("NCCL_SYM_GIN_KERNELS_ENABLE") == "0");  // as there is no GPUDirect
  CHECK_EQ(log.warnings({"GIN"}).size(), 0);
}

void exchangeOnce(Team& team) {
  SignalledPuts puts(team);
  puts.start();
  puts.finish();
}

// NCCL may pick the table although another network was chosen. Unasked, Weft then starts nothing.
void servesBesideAnotherNetworkOnlyIfAsked(Rank& self) {
  const std::unique_ptr<OneSidedTable> table = loadOneSided(self.abi());
  const Usage before = Usage::measure();
  void* instance = nullptr;
  CHECK(table->init(instance, loggerOfNccl228()) != Result::Success);
  CHECK(Usage::measure().descriptors == before.descriptors && Usage::measure().threads == before.threads);
  setVariable("WEFT_ONE_SIDED", "on");
  CHECK_OK(table->init(instance, pluginLogger()));
  {
    Team team(self, *table, instance);
    exchangeOnce(team);
  }
  CHECK_OK(table->finalize(instance));
}

// NCCL starts the plugin for the net, for RMA and for GIN, and ends them in the same order. It makes up to four comms.
void liveOneCommunicator(Rank& self) {
  OneSidedPlugin plugin(self);
  std::array<void*, 2> more{};
  for (void*& instance : more) CHECK_OK(plugin.table->init(instance, pluginLogger()));
  CHECK_OK(plugin.table->finalize(more[0]));
  plugin.net.reset();
  {
    Team first(self, plugin);
    Team second(self, *plugin.table, more[1]);
    exchangeOnce(first);
    second.synchronize();
  }
  Handle handle;
  void* forgotten = nullptr;
  CHECK_OK(plugin.table->listen(more[1], handle, forgotten));
  CHECK_OK(plugin.table->finalize(more[1]));
  Team last(self, plugin);
  last.synchronize();
}

// What libfabric keeps from its first use is no leak.
void givesEverythingBack(Rank& self) {
  { const OneSidedPlugin unused(self); }
  const Log log;
  liveOneCommunicator(self);
  self.barrier();
  const Usage before = Usage::measure();
  liveOneCommunicator(self);
  self.barrier();
  waitFor("descriptors and threads to be as before", [&] {
    const Usage after = Usage::measure();
    return after.descriptors == before.descriptors && after.threads == before.threads;
  });
  const std::unique_ptr<Net> net = loadNet(netAbiBeside(self.abi()));
  log.checkNoWarning();
  int count = 0;
  CHECK_EQ(net->devices(count), Result::InvalidUsage);  // the last finalize has ended the plugin
}

// The largest piece that NCCL passes.
void putsAGibibyteInBoundedMemory(Rank& self) {
  constexpr size_t kBytes = 1024 * kMiB;
  OneSidedPlugin plugin(self);
  Team team(self, plugin);
  const Window data = team.window(kBytes);
  const Window signals = team.signals(1);
  if (self.index() == 0) writePattern(data.bytes(), 9);
  const double before = peakMebibytes(getpid());
  if (self.index() == 0) team.put({1, data.at(0), data.at(0), kBytes, signals.increment(0)});
  team.await("the put", [&] { return self.index() == 0 ? team.poll() : signals.word(0) == 1; });
  CHECK(data.shows(0, kBytes, 9));
  note(text("the peak of memory rose by ", peakMebibytes(getpid()) - before, " MiB"));
  CHECK(isSanitized() || peakMebibytes(getpid()) - before < 64);
  team.synchronize();
}

void checkStatsPrint(std::string_view flag, std::string_view pattern, Place place = Place()) {
  shell(text("unset LD_LIBRARY_PATH; ./weft stats ", flag, " --pid ", getpid(),
             " | tee /dev/stderr | tr '\\n' '|' | grep -E '", pattern, "' >/dev/null"),
        place);
}

// The counts outlive their comm.
void countsOperations(Rank& self) {
  OneSidedPlugin plugin(self);
  {
    Team team(self, plugin);
    const Window data = team.window(4096);
    const Window signals = team.signals(1);
    if (self.index() == 0) {
      for (int put = 0; put < 3; ++put)
        team.put({1, data.at(0), data.at(0), 100, put == 0 ? Signal() : signals.increment(0)});
      for (int signal = 0; signal < 4; ++signal) team.put({.rank = 1, .signal = signals.increment(0)});
      team.put({.rank = 0, .signal = signals.increment(0)});
      for (const size_t offset : {1000U, 2000U}) team.get({1, data.at(offset), data.at(offset), 25});
      team.finish();
    }
    team.await("the signals", [&] { return signals.word(0) == (self.index() == 0 ? 1 : 6); });
    self.barrier();
  }
  if (self.index() == 1) {
    return awaitStats(getpid(), ".one_sided | .puts.operations == 0 and .signals_received.operations == 6");
  }
  awaitStats(getpid(),
             ".one_sided == {puts: {operations: 3, operations_s: 0, bytes: 300, gbit_s: 0}, "
             "gets: {operations: 2, operations_s: 0, bytes: 50, gbit_s: 0}, "
             "signals_sent: {operations: 7, operations_s: 0}, signals_received: {operations: 1, operations_s: 0}}");
  checkStatsPrint("--interval 0.5",
                  "puts +0 +3 +0.000 +300 B. +gets +0 +2 +0.000 +50 B. +signals sent +0 +7. +signals received +0 +1");
  checkStatsPrint("--prometheus",
                  "get_bytes_total[^ ]* 50.*gets_total[^ ]* 2.*put_bytes_total[^ ]* 300.*puts_total[^ ]* 3.*"
                  "signals_received_total[^ ]* 1.*signals_sent_total[^ ]* 7");
}

}  // namespace

void addOneSidedLifetimeScenarios(Scenarios& scenarios) {
  addForEachTable(scenarios, "one-sided/default", 1, Untouched, offersThemByDefaultOnlyUnderNccl228);
  addForEachTable(scenarios, "one-sided/other-network", 2, Untouched, servesBesideAnotherNetworkOnlyIfAsked);
  addForEachTable(scenarios, "one-sided/lifetime", 2, AnyMode, givesEverythingBack);
  scenarios.push_back({"one-sided/counters/v14", 2, Untouched, countsOperations, Load::Light, 14});
  scenarios.push_back({"one-sided/gibibyte/v14", 2, Rdma, putsAGibibyteInBoundedMemory, Load::Heavy, 14});
}

}  // namespace weft::functional
