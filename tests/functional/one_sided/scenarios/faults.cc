// Ranks that are late, die, leave or abort, and rails that are cut, under one-sided operations.
#include "efa/control.h"
#include "functional/harness/network.h"
#include "functional/one_sided/scenarios/scenarios.h"

namespace weft::functional {
namespace {

// Long enough for what must succeed.
Seconds shortenPeerTimeout() {
  const Seconds timeout = onSoftRoce() ? 8 : efa::emulator() != nullptr ? 4 : 2;
  setVariable("WEFT_PEER_TIMEOUT", text(timeout));
  return timeout;
}

void checkEndedAtTheTimeout(Seconds start, Seconds timeout) {
  CHECK(now() - start >= timeout);
  checkPromise("gave up after", now() - start, timeout + 0.5);
}

// Ranks 0 and 1 signal each other, with data, whatever has become of rank 2.
void checkTheFirstTwoGoOn(Team& team, const Window& data, const Window& signals) {
  constexpr size_t kBytes = 200 * kKiB;
  const int other = 1 - team.rank();
  writePattern(data.bytes().first(kBytes), static_cast<uint64_t>(team.rank()));
  team.put({other, data.at(0), data.at(kBytes), kBytes, signals.increment(0)});
  waitFor("the other survivor's signal", [&] { return team.poll() && signals.word(0) == 1; });
  CHECK(data.shows(kBytes, kBytes, static_cast<uint64_t>(other)));
  team.self().tell(other);
  team.self().hear(other);
}

// Rank 1 listens, and does not connect until the second attempt.
void endsConnectAtThePeerTimeout(Rank& self) {
  const Seconds timeout = shortenPeerTimeout();
  OneSidedPlugin plugin(self);
  void* listener = nullptr;
  std::vector<Handle> handles = gatherHandles(self, *plugin.table, plugin.instance, listener);
  if (self.index() == 0) {
    const Log log;
    const Seconds start = now();
    void* comm = nullptr;
    CHECK_EQ(plugin.table->connect(handles, 0, listener, comm), Result::RemoteError);
    checkEndedAtTheTimeout(start, timeout);
    CHECK(comm == nullptr);
    CHECK_EQ(log.warnings({"rank 1 has not joined", "WEFT_PEER_TIMEOUT"}).size(), 1);
  }
  self.barrier();
  Team team(self, plugin);  // NCCL drops the first listener
  team.synchronize();
}

// Rank 2 lives, and never registers its part.
void endsRegistrationAtThePeerTimeout(Rank& self) {
  const Seconds timeout = shortenPeerTimeout();
  OneSidedPlugin plugin(self);
  Team team(self, plugin);
  const Window data = team.window(kMiB);
  const Window signals = team.signals(1);
  if (self.index() != 2) {
    const Log log;
    const Buffer memory(4096);
    const Seconds start = now();
    void* window = nullptr;
    CHECK_EQ(team.table().regMrSym(team.comm(), {memory.bytes().data(), 4096}, window), Result::RemoteError);
    checkEndedAtTheTimeout(start, timeout);
    CHECK(window == nullptr && team.hasError());
    CHECK_EQ(log.warnings({"cannot register a window", "rank 2 of 3", "WEFT_PEER_TIMEOUT"}).size(), 1);
    checkTheFirstTwoGoOn(team, data, signals);
  }
  self.barrier();
}

// Rank 0 has operations open with it. Rank 1 has none, like one whose kernel only waits for a signal.
void reportsAKilledRank(Rank& self) {
  setVariable("WEFT_PEER_TIMEOUT", "0");
  OneSidedPlugin plugin(self);
  Team team(self, plugin);
  const Window data = team.window(4 * kMiB);
  const Window signals = team.signals(1);
  team.synchronize();
  const Log log;
  self.barrier();
  if (self.index() == 2) {
    sendPid(self);
    waitToBeKilled();
  }
  std::vector<void*> requests;
  if (self.index() == 0) {
    const RankProcess victim(self, 2);
    victim.stop();
    CHECK_OK(team.table().put(team.block(), {2, data.at(kMiB), data.at(0), 2 * kMiB}, requests.emplace_back()));
    if (team.hasGets()) {
      CHECK_OK(team.table().get(team.block(), {2, data.at(0), data.at(3 * kMiB), 8}, requests.emplace_back()));
      CHECK_OK(team.table().flush(team.block(), 0, requests.emplace_back()));
    }
    repeatFor(0.02, [&] { team.poll(); });
    CHECK(!team.hasError());
    victim.kill();
  }
  waitFor("the error", [&] { return team.poll() && team.hasError(); });
  CHECK(!log.warnings({"one-sided operations with rank 2 of 3 have failed"}).empty());
  for (void* request : requests) CHECK_EQ(team.wait(request), Result::RemoteError);
  void* refused = nullptr;
  CHECK_EQ(team.table().put(team.block(), {.rank = 2, .signal = signals.increment(0)}, refused), Result::RemoteError);
  checkTheFirstTwoGoOn(team, data, signals);
  CHECK(team.hasError());
}

// Rank 1 puts, closes everything and exits, without waiting for rank 0 to see any of it.
void letsARankLeave(Rank& self) {
  constexpr size_t kBytes = 300 * kKiB;
  if (self.index() == 1) sendPid(self);
  std::optional<RankProcess> leaver;
  if (self.index() == 0) leaver.emplace(self, 1);
  OneSidedPlugin plugin(self);
  const Log log;
  {
    Team team(self, plugin);
    const Window data = team.window(kBytes + 8);
    const Window signals = team.signals(1);
    if (self.index() == 1) {
      writePattern(data.bytes().first(kBytes), 1);
      writePattern(data.bytes().last(8), 2);
      team.put({0, data.at(0), data.at(0), kBytes});
      team.put({0, data.at(kBytes), data.at(kBytes), 8, signals.increment(0)});
      team.finish();
    } else {
      leaver->awaitExit();
      team.await("its signal", [&] { return signals.word(0) == 1; });
      CHECK(data.shows(0, kBytes, 1) && data.shows(kBytes, 8, 2));
      repeatFor(1.2, [&] { CHECK(team.poll() && !team.hasError()); });  // until its death would have been noticed
    }
  }
  log.checkNoWarning();
}

// Nobody tests them, and the peer does its part. Closing then loses nothing.
void deliversWhatIsOpenAtTheClose(Rank& self) {
  constexpr size_t kBytes = 1000;
  OneSidedPlugin plugin(self);
  const Log log;
  {
    Team team(self, plugin);
    const Window data = team.window(kBytes);
    const Window signals = team.signals(1);
    if (self.index() == 1) {
      writePattern(data.bytes(), 1);
      team.put({0, data.at(0), data.at(0), kBytes, signals.increment(0)});
      team.destroyContext();
    } else {
      team.await("its signal", [&] { return signals.word(0) == 1; });
      CHECK(data.shows(0, kBytes, 1));
    }
  }
  self.barrier();
  log.checkNoWarning();
}

// Rank 1 is stopped, so they cannot finish. It goes on once rank 0's memory is inaccessible, and must hear of the
// abort.
void abortsWithOperationsOpen(Rank& self) {
  constexpr size_t kBytes = 2 * kMiB;
  OneSidedPlugin plugin(self);
  std::optional<Team> team(std::in_place, self, plugin);
  Window data = team->window(2 * kBytes);
  Window signals = team->signals(1);
  team->synchronize();
  if (self.index() == 1) {
    sendPid(self);
    waitFor("the error", [&] { return team->poll() && team->hasError(); });
    CHECK_EQ(signals.word(0), 0);
    data.free();
    signals.free();
  } else {
    const RankProcess peer(self, 1);
    peer.stop();
    team->put({1, data.at(0), data.at(0), kBytes, signals.increment(0)});
    if (team->hasGets()) team->get({1, data.at(kBytes), data.at(kBytes), kBytes});
    repeatFor(0.02, [&] { CHECK(!team->poll()); });
    const Seconds start = now();
    team->destroyContext();
    data.free();
    signals.free();
    team.reset();
    checkPromise("closing took", now() - start, 2);
    peer.resume();
  }
  self.barrier();
  team.emplace(self, plugin);
  team->synchronize();
}

// Every signal counts once, and shows after its data, however much is sent again.
void survivesACutRail(Rank& self) {
  const Network network(self, rails(self, 2, 50));
  OneSidedPlugin plugin(self);
  Team team(self, plugin);
  SignalledPuts puts(team);
  const Log log;
  for (int round = 0; round < 3; ++round) {
    puts.start();
    if (round == 1 && self.index() == 1) network.cut(0, Fault::Silent);
    puts.finish();
  }
  if (!onSoftRoce()) team.await("a warning about the rail", [&] { return !log.warnings({"rail0"}).empty(); });
  team.synchronize();
  CHECK_EQ(log.warnings({"one-sided"}).size(), 0);
  self.barrier();
}

}  // namespace

void addOneSidedFaultScenarios(Scenarios& scenarios) {
  addForEachTable(scenarios, "one-sided/late-to-connect", 2, AnyProtocol, endsConnectAtThePeerTimeout);
  addForEachTable(scenarios, "one-sided/late-to-register", 3, AnyProtocol, endsRegistrationAtThePeerTimeout);
  addForEachTable(scenarios, "one-sided/killed", 3, AnyMode, reportsAKilledRank);
  addForEachTable(scenarios, "one-sided/leaves", 2, AnyMode, letsARankLeave);
  addForEachTable(scenarios, "one-sided/closes-early", 2, AnyProtocol, deliversWhatIsOpenAtTheClose);
  addForEachTable(scenarios, "one-sided/aborts", 2, AnyMode, abortsWithOperationsOpen);
  addForEachTable(scenarios, "one-sided/rail-cut", 2, AnyMode, survivesACutRail);
}

}  // namespace weft::functional
