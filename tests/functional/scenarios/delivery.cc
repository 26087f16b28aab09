// A rank that ends right after its last message, while the network is out. Rank 0 cuts and heals its own link.
#include <unistd.h>

#include <cstdlib>
#include <deque>

#include "functional/collnet/collective.h"
#include "functional/harness/network.h"
#include "functional/harness/options.h"
#include "functional/harness/transfer.h"
#include "functional/scenarios/scenario.h"

namespace weft::functional {
namespace {

enum class Ending : uint8_t { CloseAndExit, CloseAndExitAbruptly, Exit };

constexpr Seconds kOutage = 3;

Messages lastMessages() { return messagesOf({32 * kKiB}, 8); }

void cutFor(Rank& self, const Network& network, Fault fault, Seconds span) {
  network.cut(0, fault);
  self.tell(1);
  sleepFor(span);
  network.heal(0, fault);
}

void deliversAfterAnOutage(Rank& self, Ending ending) {
  const Network network(self, rails(self, 1));
  Comm comm = connectRanks(self, 1, 0);
  const Log log;
  if (self.index() == 0) {
    cutFor(self, network, Fault::Silent, kOutage);
    Transfer(comm, lastMessages()).finish();
    // This direction may heal later than the other. If this rank were gone by then, the sender would be right to warn.
    if (ending != Ending::Exit) self.hear(1);
    return;
  }
  self.hear(0);
  Transfer(comm, lastMessages()).finish();
  if (ending == Ending::Exit) std::exit(0);
  comm.close();
  self.tell(0);
  CHECK(log.warnings({"may be lost"}).empty());
  if (ending == Ending::CloseAndExitAbruptly) _exit(0);
}

// The receiver has its message, and the sender must get to know that.
void confirmsAfterAnOutage(Rank& self, Ending ending) {
  setVariable("OFI_NCCL_EAGER_MAX_SIZE", "-1");
  const Network network(self, rails(self, 1));
  Comm comm = connectRanks(self, 0, 1);
  Transfer(comm, messagesOf({1000}, 4)).finish();
  {
    Transfer last(comm, messagesOf({1000}));
    if (self.index() == 0) {
      self.hear(1);
      sleepFor(0.2);  // for the grant to arrive
      network.cut(0, Fault::Deaf);
      repeatFor(kOutage, [&] { last.step(); });
      CHECK(!last.finished());
      network.heal(0, Fault::Deaf);
      return last.finish();
    }
    last.step();
    self.tell(0);
    last.finish();
  }
  if (ending == Ending::Exit) std::exit(0);
  comm.close();
  _exit(0);
}

// The first rank to leave a group runs a reducer that the other still needs.
void deliversCollectivesAfterAnOutage(Rank& self) {
  const Network network(self, rails(self, 1));
  Job job(self);
  Group group(job);
  exercise(group);
  const Plan plan{.bytes = 8};
  for (int round = 0; round < 2; ++round) CHECK_OK(stream(group, {plan}));
  self.barrier();
  const Log log;
  if (self.index() == 0) {
    cutFor(self, network, Fault::Silent, kOutage);
    group.close();
  } else {
    self.hear(0);
    const Seconds start = now();
    group.close();
    CHECK(now() - start > kOutage / 2);
  }
  CHECK(log.warnings({"last results"}).empty());
  _exit(0);
}

// Rank 1 has sent on three comms, none of which gets through.
struct CutOff {
  CutOff(Rank& self, const Network& network) {
    for (int i = 0; i < 3; ++i) comms.push_back(connectRanks(self, 1, 0));
    back = connectRanks(self, 0, 1);
    self.barrier();
    if (self.index() == 0) network.cut(0, Fault::Silent);
    self.barrier();
    if (self.index() == 0) return;
    for (Comm& comm : comms) Transfer(comm, lastMessages()).finish();
  }

  Seconds closeSenders() {
    const Seconds start = now();
    comms.clear();
    return now() - start;
  }

  std::deque<Comm> comms;
  Comm back;
};

void waitsOneTimeoutInAllAndWarns(Rank& self) {
  constexpr Seconds kTimeout = 4;
  setVariable("WEFT_PEER_TIMEOUT", "4");
  const Network network(self, rails(self, 1));
  CutOff ends(self, network);
  const Log log;
  if (self.index() == 1) {
    const Seconds waited = ends.closeSenders();
    CHECK(waited > kTimeout / 2);
    checkPromise("closing three comms took", waited, kTimeout + 0.5);
    CHECK(!log.warnings({"reported as sent may be lost", "WEFT_PEER_TIMEOUT"}).empty());
  }
  self.barrier();
}

// NCCL may close an idle comm first, and the one whose receive it abandons later.
void doesNotHoldUpAnAbort(Rank& self, bool cancelsFirst) {
  setVariable("WEFT_PEER_TIMEOUT", "0");
  const Network network(self, rails(self, 1));
  CutOff ends(self, network);
  if (self.index() == 1) {
    Memory space(ends.back, kKiB);
    ends.back.post(space.whole());
    if (cancelsFirst) {
      space.end();
      ends.back.close();
    }
    const Log log;
    checkPromise("closing took", ends.closeSenders(), 1);
    // Until it has cancelled a request, this process may not be aborting after all.
    CHECK_EQ(log.warnings({"may be lost"}).size(), cancelsFirst ? 0 : 1);
  }
  self.barrier();
}

// The receiver is gone before its next tick, at which it would have acknowledged.
void doesNotWarnOfAPeerThatExitsAtOnce(Rank& self) {
  Comm comm = connectRanks(self, 0, 1);
  Transfer(comm, messagesOf({8})).finish();
  if (self.index() == 1) std::exit(0);
  const Log log;
  comm.close();
  log.checkNoWarning();
}

void warnsOfAPeerThatDied(Rank& self) {
  setVariable("WEFT_PEER_TIMEOUT", "0");
  Comm comm = connectRanks(self, 0, 1);
  if (self.index() == 1) {
    sendPid(self);
    waitToBeKilled();
  }
  const RankProcess peer(self, 1);
  peer.stop();
  Transfer(comm, lastMessages()).finish();
  peer.kill();
  const Log log;
  const Seconds start = now();
  comm.close();
  checkPromise("closing took", now() - start, 2);
  CHECK_EQ(log.warnings({"reported as sent may be lost", "is gone"}).size(), 1);
}

}  // namespace

void addDeliveryScenarios(Scenarios& scenarios) {
  const auto add = [&](const char* name, Mode modes, std::function<void(Rank&)> run) {
    scenarios.push_back({text("delivery/", name), 2, modes, std::move(run)});
  };
  add("close-and-exit", AnyProtocol, [](Rank& self) { deliversAfterAnOutage(self, Ending::CloseAndExit); });
  add("close-and-_exit", AnyMode, [](Rank& self) { deliversAfterAnOutage(self, Ending::CloseAndExitAbruptly); });
  add("exit-without-closing", AnyRdma, [](Rank& self) { deliversAfterAnOutage(self, Ending::Exit); });
  add("receiver-closes", Rdma, [](Rank& self) { confirmsAfterAnOutage(self, Ending::CloseAndExitAbruptly); });
  add("receiver-exits", Rdma, [](Rank& self) { confirmsAfterAnOutage(self, Ending::Exit); });
  add("prompt-exit", Rdma, doesNotWarnOfAPeerThatExitsAtOnce);
  add("group", Rdma, deliversCollectivesAfterAnOutage);
  add("timeout", Rdma, waitsOneTimeoutInAllAndWarns);
  add("abort-after-cancel", Rdma, [](Rank& self) { doesNotHoldUpAnAbort(self, true); });
  add("abort-before-cancel", Rdma, [](Rank& self) { doesNotHoldUpAnAbort(self, false); });
  add("peer-dead", Rdma, warnsOfAPeerThatDied);
}

}  // namespace weft::functional
