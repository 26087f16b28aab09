// Descriptors, threads and memory, over time and at scale.
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <deque>

#include "functional/harness/network.h"
#include "functional/harness/options.h"
#include "functional/harness/transfer.h"
#include "functional/scenarios/process.h"
#include "functional/scenarios/scenario.h"

namespace weft::functional {
namespace {

// From rank 0 to rank 1, all under way at once.
std::vector<Comm> connectMany(Rank& self, size_t count) {
  std::deque<Listener> listeners;
  std::vector<Connector> connectors;
  for (size_t i = 0; i < count; ++i) {
    if (self.index() == 0) connectors.emplace_back(self.net(), self.hear<Handle>(1));
    if (self.index() == 1) self.tell(0, listeners.emplace_back(self.net()).handle());
  }
  std::vector<Comm> comms(count);
  size_t open = 0;
  for (Pacer pacer("connections"); open < count;) {
    const size_t before = std::exchange(open, 0);
    for (size_t i = 0; i < count; ++i) {
      CHECK_OK(self.index() == 0 ? connectors[i].tryConnect(comms[i]) : listeners[i].tryAccept(comms[i]));
      if (comms[i].isOpen()) ++open;
    }
    pacer.step(open > before);
  }
  return comms;
}

constexpr size_t kTogether = 50;
constexpr size_t kSmall = 4096;
constexpr size_t kJustLarge = kEagerLimit + 1;

void connectAndAbort(Rank& self, const Buffer& buffer, size_t rounds) {
  for (size_t round = 0; round < rounds; round += kTogether) {
    std::vector<Comm> comms = connectMany(self, kTogether);
    std::deque<Registration> registrations;
    for (Comm& comm : comms) {
      const Bytes own = buffer.bytes().subspan(registrations.size() * (kSmall + kJustLarge), kSmall + kJustLarge);
      const Registration& registration = registrations.emplace_back(comm, own);
      comm.post(registration.slice(0, kSmall));
      comm.post(registration.slice(kSmall, kJustLarge));
    }
    self.barrier();
  }
}

void staysFlatOverTenThousandAborts(Rank& self) {
  const Buffer buffer(kTogether * (kSmall + kJustLarge));
  Ring survivor(self);
  circulate(survivor);  // what is set up on first use is no leak
  connectAndAbort(self, buffer, 1000);
  const Usage early = Usage::measure();
  connectAndAbort(self, buffer, 9000);
  const Usage late = Usage::measure();
  note(text("after 1,000 rounds: ", early, "; after 10,000: ", late));
  CHECK(late.descriptors <= early.descriptors + 12 && late.threads == early.threads);
  CHECK(late.mebibytes < early.mebibytes + 6);
  self.barrier();
  circulate(survivor);
}

// Before v11 the plugin is never told that a connect was abandoned.
void forgetsAbandonedConnects(Rank& /*self*/) {
  const std::unique_ptr<Net> net = startNet(8);
  const auto abandon = [&](int rounds) {
    for (int round = 0; round < rounds; ++round) {
      const Listener listener(*net);
      Comm never;
      CHECK_OK(Connector(*net, listener.handle()).tryConnect(never));
      if (round % 1000 == 0) sleepFor(0.2);
    }
    sleepFor(1.5);
  };
  const Ring survivor(*net);
  abandon(5000);
  const Usage early = Usage::measure();
  abandon(20'000);
  CHECK(Usage::measure().mebibytes < early.mebibytes + 4);
}

void usesNoCpuDuringAnOutage(Rank& self) {
  setVariable("WEFT_PEER_TIMEOUT", "30");
  const Network network(self, rails(self, 2));
  Comm comm = connectRanks(self, 0, 1);
  Transfer(comm, mixedMessages()).finish();
  Transfer stalled(comm, messagesOf({kMiB}));
  if (self.index() == 1) stalled.post();
  self.barrier();
  if (self.index() == 0) {
    sleepFor(0.2);  // for the grant
    for (size_t rail = 0; rail < 2; ++rail) network.cut(rail, Fault::Silent);
    stalled.post();
    sleepFor(1.5);
    checkPromise("CPU while cut off", idleCpuPercent(4), 2, "% of a core");
    for (size_t rail = 0; rail < 2; ++rail) network.heal(rail, Fault::Silent);
  }
  stalled.finish();
  self.barrier();
}

// With a lane per worker to each of these peers, rank 0 would need some 300 descriptors.
void sparesDescriptorsForLaterPeers(Rank& self) {
  setVariable("WEFT_WORKERS", self.index() == 0 ? "8" : "0");
  limitDescriptors(220);
  const Log log;
  std::deque<Comm> comms;
  for (int peer = 1; peer < self.count(); ++peer) {
    if (self.index() != 0 && self.index() != peer) continue;
    for (const auto& [sender, receiver] : {std::pair(0, peer), std::pair(peer, 0)}) {
      Transfer(comms.emplace_back(connectRanks(self, sender, receiver)), messagesOf({kMiB}, 2)).finish();
    }
  }
  self.barrier();
  log.checkNoWarning();
}

void fitsTwoThousandComms(Rank& self) {
  limitDescriptors(1024);
  std::vector<Comm> comms = connectMany(self, 2000);
  const Buffer buffer(comms.size() * kSmall + comms.size() / kTogether * kJustLarge);
  const Registration pool(comms.front(), buffer.bytes());
  std::vector<Request> requests;
  size_t used = 0;
  const auto post = [&](Comm& comm, size_t bytes) {
    requests.push_back(comm.post(pool.slice(std::exchange(used, used + bytes), bytes)));
  };
  for (size_t i = 0; i < comms.size(); ++i) {
    post(comms[i], kSmall);
    if (i % kTogether == 0) post(comms[i], kJustLarge);
  }
  for (Request& request : requests) CHECK_OK(request.wait());
  const Usage usage = Usage::measure();
  note(text("with 2,000 comms: ", usage));
  CHECK(usage.mebibytes < 200);
  self.barrier();
}

// Whether a connection to itself came about and carried a large message.
bool tryEverything(Net& net) {
  Handle handle;
  void* probe = nullptr;
  if (net.init() != Result::Success || net.listen(0, handle, probe) != Result::Success) return false;
  Listener listener(net);
  Connector connector(net, listener.handle());
  Comm out;
  Comm in;
  bool failed = false;
  waitFor("connecting to end", [&] {
    failed = connector.tryConnect(out) != Result::Success || listener.tryAccept(in) != Result::Success;
    return failed || (out.isOpen() && in.isOpen());
  });
  if (failed) return false;
  const Memory source(out, kMiB);
  const Memory space(in, kMiB);
  Request receive = in.post(space.whole());
  return out.post(source.whole()).wait() == Result::Success && receive.wait() == Result::Success;
}

// One more descriptor each time, so that every step of starting and connecting is the one to run out.
void namesTheDescriptorLimit(Rank& /*self*/) {
  setVariable("WEFT_PEER_TIMEOUT", "0.5");
  CHECK(tryEverything(*loadNet(kAbiVersions.back())));
  const auto held = static_cast<int>(openDescriptors().size());
  for (int spare = 1;; ++spare) {
    const Log log;
    const std::unique_ptr<Net> net = loadNet(kAbiVersions.back());
    trace(text("with ", spare, " descriptors to spare"));
    limitDescriptors(held + spare);
    const bool worked = tryEverything(*net);
    limitDescriptors(1024);
    if (worked) return note(text("a device and its first peer need ", spare, " descriptors"));
    CHECK(!log.warnings({"ulimit -n"}).empty());
    CHECK(spare < 100);
  }
}

// Root may lock any amount of memory, unless it gives that up before any thread starts.
void giveUpLockingPrivilege() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> capabilities{};
  CHECK_EQ(syscall(SYS_capget, &header, capabilities.data()), 0);
  capabilities[0].effective &= ~(1U << CAP_IPC_LOCK);
  CHECK_EQ(syscall(SYS_capset, &header, capabilities.data()), 0);
}

// Locked memory runs out in the provider, as the first large message needs a connection of its own.
void namesTheLockedMemoryLimit(Rank& self) {
  setVariable("WEFT_PEER_TIMEOUT", "10");
  const Network network(self, rails(self, 1));
  giveUpLockingPrivilege();
  Comm comm = connectRanks(self, 0, 1);
  const Memory memory(comm, kMiB);
  const rlimit spent{64 * kKiB, RLIM_INFINITY};
  const Log log;
  Request request;
  if (self.index() == 1) request = comm.post(memory.whole());
  self.barrier();
  if (self.index() == 0) {
    CHECK_EQ(setrlimit(RLIMIT_MEMLOCK, &spent), 0);
    CHECK(comm.post(memory.whole()).wait() != Result::Success);
    CHECK(!log.warnings({"no data has reached it", "RLIMIT_MEMLOCK, in KiB, is 64"}).empty());
    CHECK(log.warnings({"firewall"}).empty());
  }
  self.barrier();
}

// Rank 0 connects both ways to every other rank. Each of these is a process on this host, with one NIC.
void measuresTheCostOfPeers(Rank& self) {
  const Messages messages = messagesOf({8, kEagerLimit, kMiB});
  std::vector<Comm> comms;
  const auto meet = [&](int peer) {
    for (const auto& [sender, receiver] : {std::pair(0, peer), std::pair(peer, 0)}) {
      Transfer(comms.emplace_back(connectRanks(self, sender, receiver)), messages).finish();
    }
  };
  if (self.index() != 0) {
    sendPid(self);
    std::raise(SIGSTOP);  // starting all at once would overwhelm a small machine
    meet(self.index());
    waitToBeKilled();
  }
  std::vector<RankProcess> peers;
  const auto admit = [&](int peer) {
    peers.emplace_back(self, peer).awaitStop();
    peers.back().resume();
    meet(peer);
  };
  limitDescriptors(4096);
  admit(1);
  const Usage one = Usage::measure();
  const double idleWithOne = idleCpuPercent(3);
  for (int peer = 2; peer < self.count(); ++peer) admit(peer);
  sleepFor(2);
  const Usage all = Usage::measure();
  const double idle = idleCpuPercent(5);
  const double more = self.count() - 2;
  note(text("1 peer: ", one, ", ", idleWithOne, "% of a core when idle"));
  note(text(self.count() - 1, " peers: ", all, ", ", idle, "% of a core when idle"));
  note(text("each further peer: ", (all.descriptors - one.descriptors) / more, " descriptors, ",
            (all.mebibytes - one.mebibytes) * 1024 / more, " KiB, ", (idle - idleWithOne) / more, "% of a core"));
  for (const RankProcess& peer : peers) peer.kill();
}

}  // namespace

void addHygieneScenarios(Scenarios& scenarios) {
  scenarios.push_back({"hygiene/descriptor-limit", 1, AnyRdma, namesTheDescriptorLimit});
  if (variable("FI_PROVIDER") == "verbs")
    scenarios.push_back({"hygiene/locked-memory", 2, Rdma, namesTheLockedMemoryLimit});
  scenarios.push_back({"hygiene/spare-descriptors", 9, Untouched, sparesDescriptorsForLaterPeers});
  scenarios.push_back({"hygiene/abandoned-connects", 1, Rdma, forgetsAbandonedConnects});
  scenarios.push_back({"hygiene/idle-in-outage", 2, Rdma, usesNoCpuDuringAnOutage});
  scenarios.push_back({"hygiene/many-aborts", 2, AnyMode, staysFlatOverTenThousandAborts, Load::Heavy});
  scenarios.push_back({"hygiene/many-comms", 2, AnyMode, fitsTwoThousandComms, Load::Heavy});
  scenarios.push_back({"cost/25-peers", 26, AnyMode, measuresTheCostOfPeers, Load::OnRequest});
  scenarios.push_back({"cost/250-peers", 251, AnyMode, measuresTheCostOfPeers, Load::OnRequest});
}

}  // namespace weft::functional
