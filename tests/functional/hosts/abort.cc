// NCCL's abort on links of any speed. scenarios/abort.cc slows the links down to keep messages in flight, which must
// not be done to a real host. Here the messages are large, and each round aborts later than the one before.

#include "functional/harness/transfer.h"
#include "functional/hosts/cases.h"

namespace weft::functional {
namespace {

// The signaller shares the peer's host.
enum Part : uint8_t { Signaller, Aborting, Other };
enum class Fate : uint8_t { Alive, Stopped, Killed };

constexpr size_t kLongMessage = 32 * kMiB;
constexpr std::array<Seconds, 5> kAbortDelays{0, 100e-6, 400e-6, 2e-3, 10e-3};

struct Flow {
  Flow(Rank& self, Part from, Part to) : comm(connectRanks(self, from, to)), memory(comm, kLongMessage) {}

  Comm comm;
  Memory memory;
  Request request;
};

// A message each way.
struct Flows {
  explicit Flows(Rank& self) : both{{{self, Aborting, Other}, {self, Other, Aborting}}} {}

  void postAndPoll(Seconds span) {
    for (Flow& flow : both) flow.request = flow.comm.post(flow.memory.whole());
    for (const Seconds end = now() + span; now() < end;) {
      for (Flow& flow : both) flow.request.poll();
    }
  }

  // Each ends with the right bytes or with an error, and none came from freed memory. Returns how many failed.
  int finish() {
    int failed = 0;
    for (auto& [comm, memory, request] : both) {
      if (request.wait() == Result::Success) {
        CHECK(memory.holdsMessage());
        continue;
      }
      ++failed;
      CHECK_EQ(request.result(), Result::RemoteError);
      CHECK(!holdsFreedByte(memory.bytes().first(kLongMessage)));
    }
    return failed;
  }

  // Returns how long the plugin took.
  Seconds abort() {
    Seconds spent = 0;
    for (Flow& flow : both) {
      spent -= now();
      flow.memory.end();
      spent += now();
      fill(flow.memory.bytes(), kFreed);
    }
    spent -= now();
    for (Flow& flow : both) flow.comm.close();
    return spent + now();
  }

  void checkUntouched() const {
    for (const Flow& flow : both) CHECK(holdsOnly(flow.memory.bytes(), kFreed));
  }

  std::array<Flow, 2> both;
};

void beSignaller(Rank& self, Fate fate) {
  for (size_t round = 0; round < kAbortDelays.size(); ++round) {
    const RankProcess peer(self, Other);
    if (fate == Fate::Stopped) peer.stop();
    if (fate == Fate::Killed) peer.kill();
    self.tell(Aborting);
    self.hear(Aborting);
    if (fate == Fate::Stopped) peer.resume();
    if (fate == Fate::Killed) return;
  }
}

void beOther(Rank& self, Fate fate) {
  Comm survivor = connectRanks(self, Other, Aborting);
  int cutShort = 0;
  for (size_t round = 0; round < kAbortDelays.size(); ++round) {
    Flows flows(self);
    flows.postAndPoll(0.01);
    sendPid(self);
    if (fate == Fate::Killed) waitToBeKilled();
    cutShort += flows.finish();
    Transfer(survivor, messagesOf({8, 300'000})).finish();
  }
  note(text(cutShort, " of ", 2 * kAbortDelays.size(), " messages were cut short"));
  CHECK(cutShort > 0);
  self.hear(Aborting);
}

void beAborting(Rank& self, Fate fate) {
  Comm survivor = connectRanks(self, Other, Aborting);
  for (const Seconds delay : kAbortDelays) {
    Flows flows(self);
    self.hear(Signaller);
    flows.postAndPoll(delay);
    if (fate == Fate::Killed) CHECK(flows.finish() > 0);
    checkPromise("aborting took", flows.abort(), 2);
    self.tell(Signaller);
    if (fate == Fate::Killed) return flows.checkUntouched();
    Transfer(survivor, messagesOf({8, 300'000})).finish();
    flows.checkUntouched();
  }
  self.tell(Other);
}

}  // namespace

void addMidMessageAborts(Scenarios& scenarios) {
  const auto add = [&](const char* name, Fate fate) {
    constexpr std::array kParts{beSignaller, beAborting, beOther};
    const auto run = [=](Rank& self) { kParts.at(static_cast<size_t>(self.index()))(self, fate); };
    scenarios.push_back({text("abort/", name), 3, AnyProtocol, run});
  };
  add("peer-alive", Fate::Alive);
  add("peer-stopped", Fate::Stopped);
  add("peer-killed", Fate::Killed);
}

}  // namespace weft::functional
