// What only the emulated EFA NICs can show: outages that outlast a NIC's retries, and the memory that a rank pins.
#include <cstdlib>

#include "efa/control.h"
#include "functional/harness/options.h"
#include "functional/scenarios/other_traffic.h"
#include "functional/scenarios/stream_job.h"

namespace weft::functional {
namespace {

constexpr Seconds kShortDeviceTimeout = 0.5;

size_t emulatedNics() {
  return static_cast<size_t>(std::max(1, std::atoi(text(variable("EFA_EMULATOR_NICS")).c_str())));
}

// What the NICs at the two ends of the first rail have given up.
uint64_t timeoutsOnFirstRail() {
  uint64_t timeouts = 0;
  for (int host = 0; host < 2; ++host) {
    efa::emulator()->withLink(railAddress(host, 0), [&](const efa::Link& link) { timeouts += link.timeouts; });
  }
  return timeouts;
}

void outlastTheDevice(Rank& self, StreamJob& job, const Cable& cable) {
  const uint64_t before = self.broadcast(timeoutsOnFirstRail());
  job.cut(cable);
  waitFor("a NIC to give up", [&] { return timeoutsOnFirstRail() > before; });
  sleepFor(2 * kShortDeviceTimeout);
}

// Afterwards the first rail has to carry the job alone, in both directions.
void healsAfterOutages(Rank& self, const std::vector<Cable>& outages) {
  efa::emulator()->setDeviceTimeout(kShortDeviceTimeout);
  const size_t nics = emulatedNics();
  StreamJob job(self, static_cast<int>(nics));
  job.startTraffic();
  const Log log;
  for (const Cable& cable : outages) {
    outlastTheDevice(self, job, cable);
    if (&cable == &outages.back()) break;
    job.heal(cable);
    sleepFor(0.3);
  }
  if (nics > 1) job.awaitFlow();
  // Only RDMA uses more than one rail at a time.
  if (nics == 1 || variable("WEFT_PROTOCOL") == "rdma") {
    job.regainRail(outages.back());
  } else {
    job.heal(outages.back());
  }
  for (size_t rail = 1; rail < nics; ++rail) job.network().cut(rail, Fault::Silent);
  self.barrier();
  job.awaitFlow();
  job.stopTraffic();
  CHECK_EQ(log.warnings({"security group"}).size(), 0);
  // On 1.22, what a fenced endpoint leaves in a queue that stays in use would read as EINVAL.
  CHECK_EQ(log.warnings({"freed while registered"}).size(), 0);
}

// Short outages end before the NIC gives up, so what Weft has written off still lands.
void survivesShortOutages(Rank& self) {
  efa::emulator()->setDeviceTimeout(kShortDeviceTimeout);
  StreamJob job(self, static_cast<int>(emulatedNics()));
  job.startTraffic();
  for (int flap = 0; flap < 10; ++flap) {
    const Cable cable{flap % 2, 0, flap % 3 == 0 ? Fault::Deaf : Fault::Silent};
    job.cut(cable);
    sleepFor(kShortDeviceTimeout * (flap + 1) / 8);
    job.heal(cable);
    sleepFor(0.1 * (flap % 4));
  }
  job.awaitFlow();
  job.stopTraffic();
}

// Rank 2 opens a lane from a NIC that hears nothing. So rank 1 is asked for a fence while its NIC is still trying to
// deliver efa's handshake, and closing that endpoint would wait for it.
void fencesBesideOtherTraffic(Rank& self) {
  efa::emulator()->setDeviceTimeout(7);
  const Network network(self, rails(self, 2, kStreamMbits));
  const auto transferOnceDeaf = [&](Comm& comm) {
    self.tell(3 - self.index());
    self.hear(3 - self.index());
    if (self.index() == 2) network.cut(1, Fault::Deaf);
    Transfer transfer(comm, messagesOf({kMiB}, 4));
    transfer.post();
    repeatFor(7, [&] { return transfer.step(); });
    if (self.index() == 2) network.heal(1, Fault::Deaf);
    transfer.finish();
  };
  if (self.index() == 2) {
    Comm comm = connectRanks(self, 2, 1);
    transferOnceDeaf(comm);
    self.hear(1);
    return;
  }
  OtherTraffic traffic(self);
  if (self.index() == 0) return traffic.watchAsBystander();
  Comm comm = connectRanks(self, 2, 1);
  traffic.checkUndisturbedBy([&] { transferOnceDeaf(comm); });
  self.tell(2);
}

// The bootstrap's TCP gets through, and the NICs' own traffic does not.
void blamesTheSecurityGroup(Rank& self) {
  setVariable("WEFT_PEER_TIMEOUT", "4");
  efa::emulator()->setDeviceTimeout(kShortDeviceTimeout);
  const Network network(self, rails(self, 1));
  efa::emulator()->withLink(network.nics()[0].address, [](efa::Link& link) { link.losesIncoming = true; });
  const Log log;
  const Listener listener(self.net());
  Connector connector(self.net(), passHandleBack(self, listener));
  if (self.index() == 0) {
    CHECK_EQ(connector.awaitError(), Result::RemoteError);
    CHECK(!log.warnings({"on NIC rail0", "has never answered", "security group"}).empty());
  }
  self.barrier();
}

// A NIC takes a small message only if a receive buffer is posted, and a rank that does not poll posts no new ones. The
// messages are more than the buffers that a NIC starts with.
void takesABurstWhileResting(Rank& self) {
  constexpr size_t kBytes = 6000;
  constexpr size_t kEach = 100;
  const Network network(self, rails(self, 1));
  const auto arrivedBytes = [] {
    uint64_t bytes = 0;
    efa::emulator()->withLink(railAddress(1, 0), [&](const efa::Link& link) { bytes = link.receivedBytes; });
    return bytes;
  };
  const auto carryBurst = [](Comm& comm) { Transfer(comm, messagesOf({kBytes}, kEach)).finish(); };
  if (self.index() == 1) {
    std::array comms{connectRanks(self, 0, 1), connectRanks(self, 2, 1)};
    sleepFor(0.1);  // for a tick
    sendPid(self);
    self.hear(0);
    for (Comm& comm : comms) carryBurst(comm);
    return self.barrier();
  }
  Comm comm = connectRanks(self, self.index(), 1);
  if (self.index() == 2) {
    self.hear(0);
    carryBurst(comm);
    return self.barrier();
  }
  const RankProcess receiver(self, 1);
  receiver.stop();
  const uint64_t before = arrivedBytes();
  self.tell(2);
  carryBurst(comm);
  waitFor("the NIC to take every message", [&] { return arrivedBytes() - before >= 2 * kEach * kBytes; });
  receiver.resume();
  self.tell(1);
  self.barrier();
}

// The figures include the test's own buffers, which are a few MiB on each NIC.
void pinsLittleMemory(Rank& self) {
  constexpr size_t kMostMebibytes = 300;
  const auto check = [](const char* when) {
    const size_t mebibytes = efa::emulator()->peakPinnedBytes() / kMiB;
    note(text("most pinned ", when, ": ", mebibytes, " MiB"));
    CHECK(mebibytes > 0 && mebibytes < kMostMebibytes);
  };
  efa::emulator()->setDeviceTimeout(kShortDeviceTimeout);
  const Network network(self, rails(self, static_cast<int>(emulatedNics()), kStreamMbits));
  Ring ring(self);
  for (int round = 0; round < 3; ++round) circulate(ring);
  check("under traffic");

  Transfer sends(ring.out, mixedMessages());
  Transfer receives(ring.in, mixedMessages());
  receives.post();
  sends.post();
  if (self.index() == 1) network.cut(0, Fault::Silent);
  repeatFor(3 * kShortDeviceTimeout, [&] { return sends.step() || receives.step(); });
  if (self.index() == 1) network.heal(0, Fault::Silent);
  finishTogether({&sends, &receives});
  circulate(ring);
  check("after an outage");
  self.barrier();
}

}  // namespace

void addEfaScenarios(Scenarios& scenarios) {
  if (efa::emulator() == nullptr) return;
  const auto addOutages = [&](const char* name, const std::vector<Cable>& outages) {
    scenarios.push_back(
        {text("efa/outage/", name), 2, AnyProtocol, [=](Rank& self) { healsAfterOutages(self, outages); }});
  };
  addOutages("silent", {{1, 0, Fault::Silent}});
  addOutages("one-way", {{0, 0, Fault::Deaf}});
  addOutages("flapping", {{0, 0, Fault::Silent}, {1, 0, Fault::Deaf}, {1, 0, Fault::Silent}});
  scenarios.push_back({"efa/outage/short", 2, AnyProtocol, survivesShortOutages});
  scenarios.push_back({"efa/fence-beside-other-traffic", 3, Rdma, fencesBesideOtherTraffic});
  scenarios.push_back({"efa/security-group", 2, AnyProtocol, blamesTheSecurityGroup});
  scenarios.push_back({"efa/resting-rank", 3, Rdma, takesABurstWhileResting});
  scenarios.push_back({"efa/pinned-memory", 2, AnyProtocol, pinsLittleMemory});
}

}  // namespace weft::functional
