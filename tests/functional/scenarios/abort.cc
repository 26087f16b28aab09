// NCCL's abort: deregister, free the buffers and close, with requests in flight.
#include <algorithm>
#include <cstdlib>
#include <deque>

#include "efa/control.h"
#include "functional/harness/network.h"
#include "functional/harness/options.h"
#include "functional/harness/transfer.h"
#include "functional/scenarios/other_traffic.h"
#include "functional/scenarios/scenario.h"

namespace weft::functional {
namespace {

enum Role : uint8_t { Controller, Aborter, Peer };
enum class PeerState : uint8_t { Alive, Stopped, Unreachable, Gone };

constexpr size_t kAbortedBytes = kMiB;
constexpr size_t kPairs = 6;
constexpr int kSlowMbits = 20;

// One end of a connection, with more in flight than the link carries in seconds.
struct Channel {
  explicit Channel(Comm connected) : comm(std::move(connected)), large(comm, kAbortedBytes), small(comm, kEagerLimit) {}

  Comm comm;
  Memory large;
  Memory small;
  std::array<Request, 2> requests;
};
using Channels = std::deque<Channel>;

Channels openChannels(Rank& self) {
  std::vector<Comm> comms;
  for (size_t i = 0; i < kPairs; ++i) {
    comms.push_back(connectRanks(self, Aborter, Peer));
    comms.push_back(connectRanks(self, Peer, Aborter));
  }
  Channels channels;
  for (Comm& comm : comms) channels.emplace_back(std::move(comm));
  const int other = self.index() == Peer ? Aborter : Peer;
  self.tell(other);
  self.hear(other);
  for (auto& [comm, large, small, requests] : channels) requests = {comm.post(large.whole()), comm.post(small.whole())};
  repeatFor(0.15, [&] { channels.front().requests[0].poll(); });
  return channels;
}

// The kernel does not crash on an unmapped buffer, so half of them stay accessible and show what was done to them.
bool isRevoked(size_t channel) { return channel / 2 % 2 == 1; }

void abortAll(Channels& channels) {
  for (size_t i = 0; i < channels.size(); ++i) {
    for (Memory* memory : {&channels[i].large, &channels[i].small}) {
      memory->end();
      fill(memory->bytes(), kFreed);
      if (isRevoked(i)) memory->revoke();
    }
    sleepFor(0.002);
    channels[i].comm.close();
  }
}

void checkUntouched(const Channels& channels) {
  for (size_t i = 0; i < channels.size(); ++i) {
    if (isRevoked(i)) continue;
    CHECK(holdsOnly(channels[i].large.bytes(), kFreed) && holdsOnly(channels[i].small.bytes(), kFreed));
  }
}

// At the peer, each request ends, with the right bytes or with an error, and nothing was read from freed memory.
void checkAbortedByPeer(Channels& channels) {
  for (Channel& channel : channels) {
    for (size_t i = 0; i < 2; ++i) {
      const Memory& memory = i == 0 ? channel.large : channel.small;
      if (channel.requests[i].wait() == Result::Success) {
        CHECK(memory.holdsMessage());
        continue;
      }
      CHECK_EQ(channel.requests[i].result(), Result::RemoteError);
      CHECK(!holdsFreedByte(memory.bytes()));
    }
  }
  CHECK_EQ(channels.front().comm.post(channels.front().small.whole()).wait(), Result::RemoteError);
}

void checkStillWorks(Comm& comm, const Memory& memory, Request& request) {
  CHECK_EQ(request.wait(), Result::Success);
  CHECK(memory.holdsMessage());
  Transfer(comm, messagesOf({8, 300'000})).finish();
}

// The aborting process lives on, and so does another of its comms to that peer.
void abortsOneCommunicator(Rank& self, const Network& network, PeerState state) {
  Comm other = connectRanks(self, Peer, Aborter);
  const Memory memory(other, kStripe);
  Channels channels = openChannels(self);
  Request request = other.post(memory.whole());
  if (self.index() == Peer) {
    sendPid(self);
    checkAbortedByPeer(channels);
    checkStillWorks(other, memory, request);
    return self.tell(Aborter);
  }

  // A second registration keeps the key alive, but not the requests.
  const Registration shared(other, channels[1].large.bytes());
  self.tell(Controller);
  self.hear(Controller);
  for (size_t rail = 0; rail < 2 && state == PeerState::Unreachable; ++rail) network.cut(rail, Fault::Silent);
  const Seconds start = now();
  abortAll(channels);
  checkPromise("aborting took", now() - start, 2);
  for (size_t rail = 0; rail < 2 && state == PeerState::Unreachable; ++rail) network.heal(rail, Fault::Silent);
  self.tell(Controller);
  checkStillWorks(other, memory, request);
  self.hear(Peer);
  checkUntouched(channels);
}

void abortsAndLivesOn(Rank& self, PeerState state) {
  const Network network(self, rails(self, self.index() == Controller ? 0 : 2, kSlowMbits));
  if (self.index() != Controller) return abortsOneCommunicator(self, network, state);
  const RankProcess peer(self, Peer);
  self.hear(Aborter);
  if (state == PeerState::Stopped) peer.stop();
  self.tell(Aborter);
  self.hear(Aborter);
  if (state == PeerState::Stopped) peer.resume();
}

void abortsAndExits(Rank& self, PeerState state) {
  const Network network(self, rails(self, self.index() == Controller ? 0 : 2, kSlowMbits));
  if (self.index() != Controller) {
    Channels channels = openChannels(self);
    sendPid(self);
    if (self.index() == Peer) return checkAbortedByPeer(channels);
    self.hear(Controller);
    abortAll(channels);
    return checkUntouched(channels);
  }
  const RankProcess aborter(self, Aborter);
  const RankProcess peer(self, Peer);
  if (state == PeerState::Stopped) peer.stop();
  if (state == PeerState::Gone) peer.kill();
  const Seconds start = now();
  self.tell(Aborter);
  aborter.awaitExit();
  checkPromise("from abort to the end of the process", now() - start, 2);
  if (state == PeerState::Stopped) peer.resume();
  peer.awaitExit();  // the aborter's namespace must refuse the peer's connects, and it ends with this rank
}

// The peer falls silent with posts to it in the NICs. Traffic with a third rank, which shares those NICs, goes on.
void abortsBesideOtherTraffic(Rank& self) {
  constexpr Seconds kDeviceTimeout = 8;  // a close that waits for this pauses the traffic for longer than may pass
  const Network network(self, rails(self, 2, kSlowMbits));
  if (efa::emulator() != nullptr) efa::emulator()->setDeviceTimeout(kDeviceTimeout);
  if (self.index() == Peer) {
    Channels channels = openChannels(self);
    for (size_t rail = 0; rail < 2; ++rail) network.cut(rail, Fault::Silent);
    self.tell(Aborter);
    self.hear(Aborter);
    for (size_t rail = 0; rail < 2; ++rail) network.heal(rail, Fault::Silent);
    checkAbortedByPeer(channels);
    return self.tell(Aborter);
  }
  OtherTraffic traffic(self);
  if (self.index() == Controller) return traffic.watchAsBystander();
  Channels channels = openChannels(self);
  self.hear(Peer);
  traffic.checkUndisturbedBy([&] {
    const Seconds start = now();
    abortAll(channels);
    // Plain efa lets go of a buffer only when the NIC has given up on the peer. tests/efa/run says how often in turn.
    const Seconds forTheNic = std::atoi(text(variable("EFA_ABORT_TIMEOUTS")).c_str()) * kDeviceTimeout;
    note(text("aborting took: ", now() - start, " s"));
    checkPromise("beyond the NIC's timeouts", std::max<Seconds>(now() - start - forTheNic, 0), 2);
    CHECK(forTheNic == 0 || now() - start < forTheNic + 0.75 * kDeviceTimeout);
    sleepFor(1.5);  // lanes that are given up later must not hold it up either
  });
  self.tell(Peer);
  self.hear(Peer);
  checkUntouched(channels);
}

}  // namespace

void addAbortScenarios(Scenarios& scenarios) {
  const auto add = [&](const char* name, void (*run)(Rank&, PeerState), PeerState state) {
    scenarios.push_back({text("abort/", name), 3, AnyMode, [=](Rank& self) { run(self, state); }});
  };
  add("peer-unreachable", abortsAndLivesOn, PeerState::Unreachable);
  add("peer-alive", abortsAndLivesOn, PeerState::Alive);
  add("peer-stopped", abortsAndLivesOn, PeerState::Stopped);
  add("exit-peer-stopped", abortsAndExits, PeerState::Stopped);
  add("exit-peer-gone", abortsAndExits, PeerState::Gone);
  scenarios.push_back({"abort/beside-other-traffic", 3, AnyProtocol, abortsBesideOtherTraffic});
}

}  // namespace weft::functional
