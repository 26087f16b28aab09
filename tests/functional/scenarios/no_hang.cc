// Every wait ends, in data or in one error that says what broke; and nothing else is taken for a failure.
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <deque>

#include "efa/control.h"
#include "functional/harness/network.h"
#include "functional/harness/options.h"
#include "functional/harness/transfer.h"
#include "functional/scenarios/process.h"
#include "functional/scenarios/scenario.h"
#include "functional/scenarios/stream.h"

namespace weft::functional {
namespace {

constexpr Seconds kTimeout = 2;
constexpr int kSlowestMbits = 10;

void setPeerTimeout(Seconds timeout) { setVariable("WEFT_PEER_TIMEOUT", text(timeout)); }

// Eight large requests, which take seconds on a shaped link. The last send and receive have different tags, so they
// stay open however slow the test is.
struct LargeRequests {
  static constexpr size_t kBytes = kMiB;

  explicit LargeRequests(Comm& comm) : memory(comm, kBytes * requests.size()) {
    for (size_t i = 0; i < requests.size(); ++i) {
      const int tag = comm.sends() && i + 1 == requests.size() ? 1 : 0;
      requests[i] = comm.post(memory.slice(i * kBytes, kBytes, tag));
    }
  }

  // NCCL polls only the oldest unfinished request.
  void awaitFailure() {
    for (Request& request : requests) {
      if (request.wait() != Result::Success) CHECK_EQ(request.result(), Result::RemoteError);
    }
    CHECK_EQ(requests.back().result(), Result::RemoteError);
  }

  std::array<Request, 8> requests;
  Memory memory;
};

void checkFailureSticks(Comm& comm) {
  const Memory memory(comm, 8);
  for (int i = 0; i < 3; ++i) {
    Request request = comm.post(memory.whole());
    CHECK_EQ(request.wait(), Result::RemoteError);
    for (int again = 0; again < 100; ++again) request.poll();
  }
}

void checkTimedOut(Seconds took) {
  CHECK(took > kTimeout / 2);
  checkPromise(text("with a timeout of ", kTimeout, " s, failed after"), took, kTimeout + 1);
}

// Rank 0 has nothing but a receive posted. Rank 2 goes on working with it.
void reportsAKilledPeerToAReceiver(Rank& self, bool leavesAChild) {
  setPeerTimeout(0);
  const Network network(self, rails(self, 2));
  if (self.index() == 2) {
    Comm out = connectRanks(self, 2, 0);
    self.hear(0);
    return Transfer(out, mixedMessages()).finish();
  }
  Comm comm = connectRanks(self, 1, 0);
  Transfer(comm, mixedMessages()).finish();
  if (self.index() == 1) {
    if (leavesAChild && fork() == 0) waitToBeKilled();
    sendPid(self);
    waitToBeKilled();
  }
  Comm bystander = connectRanks(self, 2, 0);
  Transfer unaffected(bystander, mixedMessages());
  unaffected.post();
  const Memory space(comm, 8);
  Request receive = comm.post(space.whole());
  const Log log;
  RankProcess(self, 1).kill();

  const Seconds start = now();
  CHECK_EQ(receive.wait(), Result::RemoteError);
  checkPromise("death reported after", now() - start, kDeathNoticed);
  checkFailureSticks(comm);
  log.checkOnlyWarning({hostName(1), railAddress(1, 0)});
  self.tell(2);
  unaffected.finish();
}

void reportsAPeerKilledInMidTransfer(Rank& self) {
  const Network network(self, rails(self, 2, kSlowestMbits));
  Ring ring(self);
  sleepFor(4);  // until the rails have a history
  LargeRequests receives(ring.in);
  LargeRequests sends(ring.out);
  if (self.index() == 1) {
    sendPid(self);
    waitToBeKilled();
  }
  const RankProcess process(self, 1);
  CHECK_OK(sends.requests[0].wait());
  const Log log;
  process.kill();

  const Seconds start = now();
  sends.awaitFailure();
  receives.awaitFailure();
  checkPromise("death reported after", now() - start, kDeathNoticed);
  checkFailureSticks(ring.out);
  log.checkOnlyWarning({hostName(1)});
}

// Both others are sending to rank 2 and receiving from it. What they send each other must not notice.
void outlivesOnePeerOfTwo(Rank& self) {
  constexpr int kVictim = 2;
  const Network network(self, rails(self, 2, 4 * kSlowestMbits));
  std::deque<Comm> doomed;
  for (int survivor = 0; survivor < kVictim; ++survivor) {
    if (self.index() != survivor && self.index() != kVictim) continue;
    doomed.push_back(connectRanks(self, survivor, kVictim));
    doomed.push_back(connectRanks(self, kVictim, survivor));
  }
  self.barrier();
  if (self.index() == kVictim) {
    const std::deque<LargeRequests> requests(doomed.begin(), doomed.end());
    sendPid(self);
    waitToBeKilled();
  }
  const int other = 1 - self.index();
  std::array comms = {connectRanks(self, 0, 1), connectRanks(self, 1, 0)};
  const Messages batch = messagesOf({8, 200'000});
  Stream in(comms.at(static_cast<size_t>(other)), batch);
  const Stream out(comms.at(static_cast<size_t>(self.index())), batch);
  const Log log;
  {
    std::deque<LargeRequests> requests(doomed.begin(), doomed.end());
    CHECK_OK(requests.front().requests[0].wait());
    self.tell(other);
    self.hear(other);
    if (self.index() == 0) RankProcess(self, kVictim).kill();
    for (LargeRequests& open : requests) open.awaitFailure();
  }
  doomed.clear();
  in.awaitFlow();
  CHECK_EQ(log.warnings({hostName(kVictim), "is gone"}).size(), 1);
  self.tell(other);
  self.hear(other);
}

void reportsAPeerKilledBeforeConnect(Rank& self) {
  setPeerTimeout(0);
  const Network network(self, rails(self, 2));
  Net& net = self.net();
  if (self.index() == 1) {
    const Listener listener(net);
    self.tell(0, listener.handle());
    sendPid(self);
    waitToBeKilled();
  }
  Connector connector(net, self.hear<Handle>(1));
  RankProcess(self, 1).kill();
  const Log log;
  const Seconds start = now();
  CHECK_EQ(connector.awaitError(), Result::RemoteError);
  checkPromise("death reported after", now() - start, kDeathNoticed);
  log.checkOnlyWarning({railAddress(1, 0)});
}

void reportsAPeerKilledWhileConnecting(Rank& self) {
  Comm comm;
  if (self.index() == 1) {
    CHECK_OK(Connector(self.net(), self.hear<Handle>(0)).tryConnect(comm));
    sleepFor(1.5);  // for its hello to arrive
    sendPid(self);
    waitToBeKilled();
  }
  Listener listener(self.net());
  self.tell(1, listener.handle());
  RankProcess(self, 1).kill();
  Result result = Result::Success;
  waitFor("accept to end", [&] { return (result = listener.tryAccept(comm)) != Result::Success || comm.isOpen(); });
  if (comm.isOpen()) return checkFailureSticks(comm);
  CHECK_EQ(result, Result::RemoteError);
}

void timesOutWhenCutOff(Rank& self, Fault fault) {
  setPeerTimeout(kTimeout);
  const Network network(self, rails(self, 2, kSlowestMbits));
  Ring ring(self);
  Ring idle(self);
  LargeRequests receives(ring.in);
  LargeRequests sends(ring.out);
  CHECK_OK(sends.requests[0].wait());
  self.barrier();
  const Log log;
  const Seconds start = now();
  for (size_t rail = 0; rail < 2 && self.index() == 1; ++rail) network.cut(rail, fault);

  receives.awaitFailure();
  sends.awaitFailure();
  const Seconds took = now() - start;
  if (fault == Fault::Deaf && self.index() == 0) {
    checkPromise("the rank that still hears its peer failed after", took, 2 * kTimeout + 1);
  } else {
    checkTimedOut(took);
  }
  checkFailureSticks(idle.in);
  const std::string peer = hostName(self.next());
  CHECK_EQ(log.warnings({peer, railAddress(self.next(), 0), "rail0", "WEFT_PEER_TIMEOUT"}).size(), 1);
  self.barrier();
}

void timesOutConnecting(Rank& self, int deafHost) {
  setPeerTimeout(kTimeout);
  const Network network(self, rails(self, 2));
  const Listener listener(self.net());
  Connector connector(self.net(), passHandleBack(self, listener));
  for (size_t rail = 0; rail < 2 && self.index() == deafHost; ++rail) network.cut(rail, Fault::Deaf);
  self.barrier();
  if (self.index() == 0) {
    const Log log;
    const Seconds start = now();
    CHECK_EQ(connector.awaitError(), Result::RemoteError);
    checkTimedOut(now() - start);
    log.checkOnlyWarning({railAddress(1, 0), "rail0"});
  }
  self.barrier();
}

// A firewall that was opened for one port: the handshake works, and libfabric's connections do not.
void timesOutWhenOnlyTheHandshakeGetsThrough(Rank& self) {
  setPeerTimeout(kTimeout);
  const Network network(self, rails(self, 1));
  Listener listener(self.net());
  Connector connector(self.net(), passHandleBack(self, listener));
  shell(text("nft 'add table ip wall; add chain ip wall input { type filter hook input priority 0; }; ",
             "add rule ip wall input tcp flags syn tcp dport != ", bootstrapPort(listener.handle()), " drop'"));
  self.barrier();
  if (self.index() == 0) {
    const Log log;
    const Seconds start = now();
    CHECK_EQ(connector.awaitError(), Result::RemoteError);
    checkTimedOut(now() - start);
    CHECK_EQ(log.warnings({hostName(1), "rail0", "firewall"}).size(), 1);
  }
  self.barrier();
}

void timesOutOnAStoppedPeer(Rank& self) {
  setPeerTimeout(kTimeout);
  const Network network(self, rails(self, 1));
  Comm comm = connectRanks(self, 1, 0);
  if (self.index() == 1) {
    sendPid(self);
    self.hear(0);
    const Memory source(comm, kMiB);
    CHECK_EQ(comm.post(source.whole()).wait(), Result::RemoteError);  // it learns that it was given up
    return self.tell(0);
  }
  const RankProcess process(self, 1);
  const Memory space(comm, kMiB);
  Request receive = comm.post(space.whole());
  const Log log;
  process.stop();
  const Seconds start = now();
  CHECK_EQ(receive.wait(), Result::RemoteError);
  checkTimedOut(now() - start);
  CHECK_EQ(log.warnings({hostName(1), "stopped"}).size(), 1);

  process.resume();
  self.tell(1);
  self.hear(1);
  CHECK(holdsOnly(space.bytes(), kPoison));
}

void waitsForAStoppedPeerWithoutATimeout(Rank& self) {
  setPeerTimeout(0);
  const Network network(self, rails(self, 2, 10 * kSlowestMbits));
  Ring ring(self);
  Transfer sends(ring.out, messagesOf({kMiB, 8}, 8));
  Transfer receives(ring.in, messagesOf({kMiB, 8}, 8));
  receives.post();
  sends.post();
  if (self.index() == 1) {
    sendPid(self);
  } else {
    const RankProcess process(self, 1);
    sleepFor(0.1);
    process.stop();
    repeatFor(2.5, [&] { return sends.step() || receives.step(); });
    process.resume();
  }
  finishTogether({&sends, &receives});
}

// Rank 1 makes no call for several timeouts: first before it connects, and then before it sends and receives.
void neverGivesUpOnALivePeer(Rank& self) {
  setPeerTimeout(kTimeout);
  const Log log;
  Listener listener(self.net());
  Connector connector(self.net(), passHandleBack(self, listener));
  if (self.index() == 1) sleepFor(1.5 * kTimeout);
  Ring ring(connector, listener);
  if (self.index() == 1) sleepFor(2.5 * kTimeout);
  circulate(ring);
  self.index() == 0 ? log.checkOnlyWarning({"has waited", "is alive"}) : log.checkNoWarning();
}

// On efa-direct an eager message is one packet.
size_t largestEager() { return efa::emulator() != nullptr ? 8 * kKiB : kEagerLimit; }

// The link is slow, so the last messages are still under way when the sender is told that they were sent.
void deliversAfterACleanExit(Rank& self, bool closesFirst) {
  const Network network(self, rails(self, 2, 40));
  const Messages large = messagesOf({kMiB});
  const Messages small = messagesOf({largestEager(), 8, 0, largestEager() / 2});
  Comm comm = connectRanks(self, 1, 0);
  if (self.index() == 1) {
    sendPid(self);
    Transfer(comm, large).finish();
    Transfer(comm, small).finish();
    if (closesFirst) return;
    std::exit(0);
  }
  const RankProcess sender(self, 1);
  Transfer first(comm, large);
  first.post();
  sender.awaitExit();
  sleepFor(0.5);  // for its end to be noticed
  first.finish();
  Transfer(comm, small).finish();
  checkFailureSticks(comm);
}

// Small messages on many comms at once, more than the link carries in a second.
void floodWithSmallMessages(Rank& self, int mbits, size_t commCount) {
  const Network network(self, rails(self, 1, mbits));
  std::deque<Comm> comms;
  std::deque<Transfer> transfers;
  for (size_t i = 0; i < commCount; ++i) {
    transfers.emplace_back(comms.emplace_back(connectRanks(self, 1, 0)), messagesOf({largestEager()}, 15));
  }
  const Log log;
  self.barrier();
  for (Pacer pacer("the flood");;) {
    bool moved = false;
    for (Transfer& transfer : transfers) moved = transfer.step() || moved;
    if (std::all_of(transfers.begin(), transfers.end(), std::mem_fn(&Transfer::finished))) break;
    pacer.step(moved);
  }
  log.checkNoWarning();
}

void reportsNoMoreAsSentThanAnExitDelivers(Rank& self) {
  floodWithSmallMessages(self, 100, 24);
  if (self.index() == 1) std::exit(0);
}

void countsDataAsLiveness(Rank& self) {
  setPeerTimeout(1);
  floodWithSmallMessages(self, kSlowestMbits, 3);
  self.barrier();
}

}  // namespace

void addNoHangScenarios(Scenarios& scenarios) {
  const auto add = [&](const char* name, Mode modes, std::function<void(Rank&)> run, int ranks = 2) {
    scenarios.push_back({text("no-hang/", name), ranks, modes, std::move(run)});
  };
  add("live-peer", AnyProtocol, neverGivesUpOnALivePeer);
  add("stopped-peer", AnyProtocol, timesOutOnAStoppedPeer);
  add("stopped-peer-no-timeout", AnyMode, waitsForAStoppedPeerWithoutATimeout);
  add("cut-off", AnyMode, [](Rank& self) { timesOutWhenCutOff(self, Fault::Silent); });
  add("cut-off-one-way", AnyProtocol, [](Rank& self) { timesOutWhenCutOff(self, Fault::Deaf); });
  add("connect-unheard", Rdma, [](Rank& self) { timesOutConnecting(self, 1); });
  add("connect-unanswered", SendRecv, [](Rank& self) { timesOutConnecting(self, 0); });
  add("connect-firewalled", AnyProtocol, timesOutWhenOnlyTheHandshakeGetsThrough);
  add("killed-while-connecting", Rdma, reportsAPeerKilledWhileConnecting);
  add("killed-before-connect", Rdma, reportsAPeerKilledBeforeConnect);
  add("killed-in-mid-transfer", AnyMode, reportsAPeerKilledInMidTransfer);
  add(
      "killed-while-idle", AnyProtocol, [](Rank& self) { reportsAKilledPeerToAReceiver(self, false); }, 3);
  add(
      "killed-leaving-a-child", AnyMode, [](Rank& self) { reportsAKilledPeerToAReceiver(self, true); }, 3);
  add("killed-among-three", AnyProtocol, outlivesOnePeerOfTwo, 3);
  add("exit-after-a-flood", Rdma, reportsNoMoreAsSentThanAnExitDelivers);
  add("heartbeats-behind-data", Rdma, countsDataAsLiveness);
  add("exit-after-closing", AnyMode, [](Rank& self) { deliversAfterACleanExit(self, true); });
  add("exit-without-closing", AnyMode, [](Rank& self) { deliversAfterACleanExit(self, false); });
}

}  // namespace weft::functional
