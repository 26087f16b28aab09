// Rails fail under traffic, and the job sees nothing of it but a pause.
#include "functional/harness/network.h"
#include "functional/harness/options.h"
#include "functional/scenarios/process.h"
#include "functional/scenarios/scenario.h"
#include "functional/scenarios/stream_job.h"

namespace weft::functional {
namespace {

// The first rail goes and comes back, and then has to carry the job alone.
void losesEachRailInTurn(Rank& self, int host, Fault fault, Flow flow) {
  StreamJob job(self, 2);
  job.startTraffic(flow);
  job.loseRail({host, 0, fault});
  job.regainRail({host, 0, fault});
  job.loseRail({host, 1, fault});
  job.stopTraffic();
}

void goesDownToTheLastRail(Rank& self, size_t survivor) {
  StreamJob job(self, 4);
  job.startTraffic(Flow::FirstToSecond);
  const std::array cables = {Cable{0, (survivor + 1) % 4, Fault::Silent},
                             Cable{1, (survivor + 2) % 4, Fault::NoCarrier}, Cable{1, (survivor + 3) % 4, Fault::Deaf}};
  job.loseRail(cables[0]);
  job.cut(cables[1]);
  job.cut(cables[2]);
  job.checkStall("stall on losing two rails at once", kSilenceStall);
  for (const Cable& cable : cables) job.regainRail(cable);
  job.stopTraffic();
}

void replaysSmallMessages(Rank& self) {
  StreamJob job(self, 3);
  job.startTraffic(Flow::AroundTheRing, messagesOf({8, 0, kEagerLimit, 4096, 20'000}, 8));
  job.loseRail({0, 0, Fault::Silent});
  job.loseRail({1, 1, Fault::Deaf});
  job.stopTraffic();
}

void losesANicThatTwoPeersShare(Rank& self) {
  StreamJob job(self, 2);
  job.startTraffic();
  job.loseRail({1, 0, Fault::Silent});
  job.regainRail({1, 0, Fault::Silent});
  job.stopTraffic();
}

void losesARailWhileIdle(Rank& self) {
  StreamJob job(self, 2);
  job.startTraffic();
  job.stopTraffic();
  sleepFor(1.5);
  job.cut({1, 0, Fault::Silent});
  job.startTraffic();
  job.checkFirstStall();
  job.stopTraffic();
}

// Longer than TCP waits between its first retries, and the warning is not repeated meanwhile.
void keepsProbingADeadRail(Rank& self) {
  const Cable cable{0, 1, Fault::Silent};
  StreamJob job(self, 2);
  job.startTraffic(Flow::FirstToSecond);
  const Log log;
  job.loseRail(cable);
  sleepFor(7);
  job.checkWarnedOnce(log, cable);
  job.regainRail(cable);
  job.stopTraffic();
}

// The rail returns at every stage of being given up, with old writes still on their way.
void survivesFlapping(Rank& self) {
  StreamJob job(self, 2);
  job.startTraffic();
  for (int flap = 0; flap < 20; ++flap) {
    const Cable cable{flap % 2, static_cast<size_t>(flap / 10), flap % 3 == 0 ? Fault::Deaf : Fault::Silent};
    job.cut(cable);
    sleepFor(0.04 * (flap % 10 + 1));
    job.heal(cable);
    sleepFor(0.05 * (flap % 4));
  }
  job.awaitFlow();
  job.stopTraffic();
}

// Only the last rail comes back.
void survivesATotalOutage(Rank& self, int railCount, Fault fault, Seconds outage) {
  StreamJob job(self, railCount);
  job.startTraffic();
  const auto last = static_cast<size_t>(railCount - 1);
  for (size_t rail = 0; rail <= last; ++rail) job.cut({1, rail, fault});
  sleepFor(outage);
  job.regainRail({1, last, fault});
  job.stopTraffic();
}

void skipsRailsThatAreDeadAtConnect(Rank& self, int host, Fault fault) {
  const std::array cables = {Cable{host, 0, fault}, Cable{1 - host, 1, fault}};
  StreamJob job(self, 3);
  self.net();
  const Log log;
  for (const Cable& cable : cables) job.cut(cable);
  const Seconds start = now();
  job.connect();
  checkPromise("connecting took", now() - start, kHealing);
  job.startTraffic();
  for (const Cable& cable : cables) job.checkWarnedOnce(log, cable);
  job.regainRail(cables[0]);
  job.stopTraffic();
}

// The two hosts then see different sets of working NICs from the start.
void startsWithoutCarrierOnTheFirstRail(Rank& self) {
  StreamJob job(self, 2);
  const Log log;
  job.cut({1, 0, Fault::NoCarrier});
  job.startTraffic();
  if (self.index() == 1) waitFor("a warning about the NIC", [&] { return !log.warnings({"rail0"}).empty(); });
  job.stopTraffic();
}

// With many messages in flight, and slow in both directions.
void leavesASlowRail(Rank& self) {
  StreamJob job(self, 2);
  job.startTraffic();
  const Log log;
  job.network().shape(0, kStreamMbits / 20);
  const auto warnings = [&] { return log.warnings({"rail0", hostName(self.next()), "is slow"}).size(); };
  checkPromise("warned after", waitFor("a warning that the rail is slow", [&] { return warnings() > 0; }), 2);
  job.awaitFlow();
  job.awaitFlow();
  log.checkOnlyWarning({"is slow"});
  job.stopTraffic();
}

void outlivesItsBootstrapSocket(Rank& self, const char* action) {
  setVariable("WEFT_PEER_TIMEOUT", "3");
  StreamJob job(self, 2);
  job.startTraffic();
  const uint16_t port = bootstrapPort(Listener(self.net()).handle());
  shell(text("nft 'add table ip cut; add chain ip cut input { type filter hook input priority 0; }; ",
             "add rule ip cut input tcp dport ", port, " ", action, "'"));
  self.barrier();
  shell(text("ss --kill --tcp state established sport = ", port, " >/dev/null"));
  sleepFor(4);
  job.awaitFlow();
  shell("nft delete table ip cut");
  self.barrier();
  Ring another(self);
  circulate(another, messagesOf({8}));
  job.stopTraffic();
}

}  // namespace

void addFailoverScenarios(Scenarios& scenarios) {
  const auto add = [&](const char* name, Mode modes, std::function<void(Rank&)> run, int ranks = 2) {
    scenarios.push_back({text("failover/", name), ranks, modes, std::move(run)});
  };
  const auto inTurn = [](int host, Fault fault, Flow flow) {
    return [=](Rank& self) { losesEachRailInTurn(self, host, fault, flow); };
  };
  add("long-outage", Rdma, keepsProbingADeadRail);
  add("flapping", AnyRdma, survivesFlapping);
  add("only-rail-flaps", AnyRdma, [](Rank& self) { survivesATotalOutage(self, 1, Fault::NoCarrier, 5); });
  add("total-outage", AnyRdma, [](Rank& self) { survivesATotalOutage(self, 2, Fault::Silent, 3.5); });
  add("bootstrap-dropped", AnyProtocol, [](Rank& self) { outlivesItsBootstrapSocket(self, "drop"); });
  add("bootstrap-rejected", Rdma, [](Rank& self) { outlivesItsBootstrapSocket(self, "reject with tcp reset"); });
  add("slow-rail", AnyRdma, leavesASlowRail);
  add("no-carrier", AnyRdma, inTurn(1, Fault::NoCarrier, Flow::AroundTheRing));
  add("set-down", AnyRdma, inTurn(0, Fault::SetDown, Flow::AroundTheRing));
  add("silent", AnyRdma, inTurn(0, Fault::Silent, Flow::AroundTheRing));
  add("data-lost", AnyRdma, inTurn(1, Fault::Deaf, Flow::FirstToSecond));
  add("replies-lost", AnyRdma, inTurn(0, Fault::Deaf, Flow::FirstToSecond));
  add("down-to-the-first", Workers, [](Rank& self) { goesDownToTheLastRail(self, 0); });
  add("down-to-the-last", Rdma, [](Rank& self) { goesDownToTheLastRail(self, 3); });
  add("small-messages", Rdma, replaysSmallMessages);
  add("two-peers", Workers, losesANicThatTwoPeersShare, 3);
  add("while-idle", Rdma, losesARailWhileIdle);
  add("silent-at-connect", Rdma, [](Rank& self) { skipsRailsThatAreDeadAtConnect(self, 1, Fault::Silent); });
  add("deaf-at-connect", Workers, [](Rank& self) { skipsRailsThatAreDeadAtConnect(self, 0, Fault::Deaf); });
  add("no-carrier-at-init", Rdma, startsWithoutCarrierOnTheFirstRail);
}

}  // namespace weft::functional
