// What an ordinary NCCL job gets with no settings: its environment is not changed, LL is safe, and warnings show.
#include <dlfcn.h>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <thread>

#include "functional/harness/calling.h"
#include "functional/harness/network.h"
#include "functional/harness/options.h"
#include "functional/harness/transfer.h"
#include "functional/harness/tuner.h"
#include "functional/scenarios/scenario.h"

namespace weft::functional {
namespace {

// Once its last communicator has ended, NCCL 2.28 or 2.29 closes the plugin, and opens this name the next time.
bool defaultNameLeadsToWeft() {
  void* named = dlopen("libnccl-net.so", RTLD_NOW | RTLD_LOCAL);
  if (named == nullptr) return false;
  void* weft = openPlugin();
  bool same = true;
  for (const char* table : {"ncclNetPlugin_v11", "ncclCollNetPlugin_v11", "ncclTunerPlugin_v5"}) {
    same = same && dlsym(named, table) == dlsym(weft, table);
  }
  dlclose(named);
  dlclose(weft);
  return same;
}

void startsOver(Rank& /*self*/) {
  const Log log;
  CHECK(!defaultNameLeadsToWeft());
  for (int round = 0; round < 3; ++round) {
    {
      const std::unique_ptr<Net> net = startNet(kFirstAbiWithFinalize);
      Ring loop(*net);
      circulate(loop, messagesOf({8}));
    }
    CHECK(defaultNameLeadsToWeft());
  }
  log.checkNoWarning();
}

std::vector<std::string> entriesOf(char** environment) {
  std::vector<std::string> entries;
  for (char** entry = environment; *entry != nullptr; ++entry) entries.emplace_back(*entry);
  return entries;
}

void leavesTheEnvironmentAlone(Rank& /*self*/) {
  mallopt(M_PERTURB, 0xa5);
  setVariable("LAST_OF_ALL", "1");  // after this the array is on the heap, where setenv would move it
  char** const array = environ;
  const std::vector<std::string> before = entriesOf(array);
  std::atomic<bool> over = false;
  std::thread reader([&] {
    while (!over) CHECK_EQ(variable("LAST_OF_ALL"), "1");
  });
  std::for_each(kAbiVersions.rbegin(), kAbiVersions.rend(), [](int abi) { startNet(abi); });
  over = true;
  reader.join();
  CHECK(entriesOf(array) == before);
  CHECK(entriesOf(environ) == before);
}

void tunesOnlyWhatCrossesHosts(Rank& /*self*/) {
  const std::unique_ptr<Net> net = startNet(kFirstAbiWithFinalize);
  CHECK_EQ(protocolsLeftByTuner(kFirstAbiWithFinalize, 1), "LL,LL128,Simple");
  CHECK_EQ(protocolsLeftByTuner(kFirstAbiWithFinalize, 2), "LL,Simple");
}

// What the plugin prints itself over three starts, each of which has something to warn of.
std::string printedOverThreeStarts() {
  setVariable("WEFT_PROTOCL", "%s");
  const int captured = memfd_create("stderr", 0);
  const int original = dup(STDERR_FILENO);
  CHECK(dup2(captured, STDERR_FILENO) >= 0);
  const Log log;
  for (int round = 0; round < 3; ++round) startNet(kFirstAbiWithFinalize);
  CHECK(dup2(original, STDERR_FILENO) >= 0);
  CHECK_EQ(log.warnings({"WEFT_PROTOCL"}).size(), 3);
  std::string printed(64 * kKiB, '\0');
  printed.resize(static_cast<size_t>(pread(captured, printed.data(), printed.size(), 0)));
  return printed;
}

size_t countPrintedWarnings() {
  const std::string printed = printedOverThreeStarts();
  const std::string wanted = text(":", getpid(), " WARN NET/weft WEFT_PROTOCL is not a setting");
  size_t count = 0;
  for (size_t at = 0; (at = printed.find(wanted, at)) != std::string::npos; ++at) ++count;
  return count;
}

void leavesAnotherNetworkAlone(Rank& /*self*/) {
  setVariable("NCCL_NET", "Socket");
  CHECK_EQ(countPrintedWarnings(), 0);
  CHECK(!defaultNameLeadsToWeft());
  const std::unique_ptr<Net> net = startNet(kFirstAbiWithFinalize);
  CHECK_EQ(protocolsLeftByTuner(kFirstAbiWithFinalize, 2), "LL,LL128,Simple");
}

void refusesRanksThatWouldPlanDifferently(Rank& self, const char* name, const char* value) {
  if (self.index() == 1) setVariable(name, value);
  const Listener listener(self.net());
  Connector connector(self.net(), passHandleBack(self, listener));
  const Log log;
  CHECK_EQ(connector.awaitError(), Result::InvalidUsage);
  log.checkOnlyWarning({"plan collectives differently", name});
  self.barrier();
}

// Whether some of a message on a slow link was in its buffer long before all of it had arrived.
bool landsPiecemeal(Rank& self, Comm& comm, size_t registeredBytes, bool marked) {
  const Memory memory(comm, registeredBytes);
  Slice slice = memory.slice(0, registeredBytes / 8);
  slice.polled = marked;
  const Bytes bytes(slice.data, slice.bytes);
  if (comm.sends()) writePattern(bytes, memory.seed);
  self.barrier();
  Request request = comm.post(slice);
  bool piecemeal = false;
  waitFor("the message", [&] {
    // A copy on the background thread holds the lock, so the test that follows finds the receive done.
    const bool begun = !comm.sends() && std::atomic_ref(bytes.front()).load() != kPoison;
    const bool done = request.poll();
    piecemeal = piecemeal || (begun && !done);
    return done;
  });
  CHECK_OK(request.result());
  CHECK(holdsPattern(bytes, memory.seed));
  return piecemeal;
}

// NCCL_PROTO plays no part, so it may be set at any time.
void copiesIntoBuffersThatAGpuPolls(Rank& self) {
  setVariable("OFI_NCCL_EAGER_MAX_SIZE", "8192");
  const Network network(self, rails(self, 1, 20));
  const std::unique_ptr<Net> net = startNet(kFirstAbiWithMark);
  Listener listener(*net);
  Ring ring(Connector(*net, passHandleBack(self, listener)), listener);
  Comm& comm = self.index() == 0 ? ring.in : ring.out;
  CHECK_EQ(landsPiecemeal(self, comm, 4 * kMiB, false), !comm.sends());
  CHECK(!landsPiecemeal(self, comm, kLlBufferBytes, false));
  CHECK(!landsPiecemeal(self, comm, kLl128BufferBytes, false));
  CHECK(!landsPiecemeal(self, comm, 4 * kMiB, true));
  self.barrier();
}

}  // namespace

void addDefaultsScenarios(Scenarios& scenarios) {
  const auto add = [&](const std::string& name, int ranks, std::function<void(Rank&)> run) {
    scenarios.push_back({"defaults/" + name, ranks, Untouched, std::move(run)});
  };
  add("start-over", 1, startsOver);
  add("environment", 1, leavesTheEnvironmentAlone);
  add("tuner", 1, tunesOnlyWhatCrossesHosts);
  add("another-network", 1, leavesAnotherNetworkAlone);
  add("warnings/unset", 1, [](Rank&) { CHECK_EQ(countPrintedWarnings(), 1); });
  for (const char* level : {"version", "WARN"}) {
    add(text("warnings/", level), 1, [level](Rank&) {
      setVariable("NCCL_DEBUG", level);
      CHECK_EQ(countPrintedWarnings(), contains(level, "WARN") ? 0 : 1);
    });
  }
  using Setting = std::pair<const char*, const char*>;
  for (const Setting& setting :
       {Setting{"NCCL_TUNER_PLUGIN", "none"}, {"NCCL_MIN_NCHANNELS", "4"}, {"OFI_NCCL_NET_LATENCY", "35"}}) {
    add(text("unequal/", setting.first), 2,
        [setting](Rank& self) { refusesRanksThatWouldPlanDifferently(self, setting.first, setting.second); });
  }
  scenarios.push_back({"defaults/polled-buffers", 2, AnyMode, copiesIntoBuffersThatAGpuPolls});
}

}  // namespace weft::functional
