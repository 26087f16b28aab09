// One rail turns gray. The job leaves it, says so once, and comes back when it has healed.
#include <unistd.h>

#include <cstdlib>

#include "functional/gray/faults.h"
#include "functional/gray/rail_use.h"
#include "functional/scenarios/scenario.h"
#include "functional/stats/reading.h"

namespace weft::functional {
namespace {

constexpr Seconds kRecovery = 2;
constexpr Seconds kReturn = 10;

// The fault is on the way from rank 0 to the last host, which may be an aggregator's.
struct GrayCase {
  FaultKind kind;
  size_t bytes;
  size_t rail = 0;  // unless the traffic is on another
  bool heals = false;
  int railCount = 2;
  Pattern pattern = Pattern::Mesh;
};

std::string railToPeer(size_t rail) { return text("rail rail", rail, " ("); }

void checkNamesTheMtu(std::string_view warning, int mtu) {
  CHECK(contains(warning, "MTU"));
  for (size_t at = warning.find(kSaysMtu); (at = warning.find(' ', at + 1)) != std::string_view::npos;) {
    const int number = std::atoi(&warning[at]);
    if (number > mtu * 9 / 10 && number <= mtu) return;
  }
  fail(text("the warning does not say that ", mtu, " bytes pass"));
}

// The first flap cannot be told from a clean cut, so it has had a warning of its own.
size_t warningsAllowed(const FaultKind& kind) { return kind.warning == kSaysFlapping ? 2 : 1; }

void checkWarnedOfKind(const Log& log, const FaultKind& kind, size_t rail, int peer) {
  const auto found = [&] { return log.warnings({railToPeer(rail), hostName(peer), kind.warning}); };
  const Seconds end = now() + kPatience / 2;
  while (found().empty() && log.warnings().size() < warningsAllowed(kind) && now() < end) sleepFor(0.01);
  if (found().size() != 1) failIfAlone(text("there should be one warning that rail ", rail, " ", kind.warning));
  if (kind.impairment.mtu > 0) checkNamesTheMtu(found().front(), kind.impairment.mtu);
}

// The other ranks may or may not have noticed, but none repeats itself or blames another rail.
void checkNoFurtherWarning(Rank& self, const Log& log, size_t rail, size_t allowed) {
  const size_t count = log.warnings().size();
  CHECK_IF_ALONE(log.warnings({railToPeer(self.broadcast(rail))}).size() == count);
  CHECK_IF_ALONE(count <= allowed);
}

void awaitChecksumFailures(pid_t sender, size_t rail) {
  awaitStats(sender, text("[.devices[].peers[].rails[] | select(.checksum_failures > 0) | .nic] | unique == [\"rail",
                          rail, "\"]"));
}

// What the sound rails give alone is measured with the faulty one cut.
void checkPaceAgainstACut(const Cluster& cluster, const Lockstep& traffic, Port port, const RailUse& withFault) {
  const GrayFault cut(cluster.network(), port, kSilence);
  sleepFor(1);
  const double alone = RailUse::measure(cluster, traffic, 3).stepsPerSecond;
  checkPromise("slower than the sound rails alone by", 100 * (1 - withFault.stepsPerSecond / alone), 10, "%");
}

void leavesAGrayRail(Rank& self, const GrayCase& given) {
  const Impairment& impairment = given.kind.impairment;
  const int peer = self.count() - 1;
  Cluster cluster(self, given.railCount, given.pattern);
  const Log log;
  size_t rail = 0;
  cluster.run(given.bytes, [&](Lockstep& traffic) {
    const RailUse before = RailUse::measureWhenSettled(cluster, traffic);
    rail = before.railInUse(given.rail);
    const Port port{impairment.mbitsOut > 0 ? 0 : peer, rail};
    RailUse after;
    {
      const GrayFault fault(cluster.network(), port, impairment);
      const Seconds start = now();
      checkPromise("traffic left the rail after", awaitRailAvoided(cluster, traffic, rail, before), kRecovery);
      if (isStrict()) sleepFor(std::max(0.0, start + kRecovery - now()));
      after = RailUse::measure(cluster, traffic, isStrict() ? 3 : 2);
      note(text("from ", before, " to ", after));
      CHECK_IF_ALONE(after.shareWithout(rail, before.heartbeats()) > 0.75);
      checkWarnedOfKind(log, given.kind, rail, peer);
      if (given.kind.warning == kSaysCorrupt) awaitChecksumFailures(getpid(), rail);
    }
    if (isStrict()) checkPaceAgainstACut(cluster, traffic, port, after);
    if (given.heals) checkPromise("back in use after", awaitRailBack(cluster, traffic, rail), kReturn);
  });
  checkNoFurtherWarning(self, log, rail, warningsAllowed(given.kind));
}

// Small messages pass, so nothing may be amiss until the job sends larger ones.
void findsASmallMtuWhenMessagesGrow(Rank& self) {
  Cluster cluster(self, 2);
  const Log log;
  size_t rail = 0;
  cluster.run(kEagerStep, [&](Lockstep& traffic) {
    const RailUse before = RailUse::measureWhenSettled(cluster, traffic);
    traffic.resize(kSmallStep);
    rail = RailUse::measure(cluster, traffic, 0.7).railInUse();
    const GrayFault fault(cluster.network(), {1, rail}, kMtu1500.impairment);
    note(text("small messages: ", RailUse::measure(cluster, traffic, 1.5)));
    traffic.resize(kEagerStep);
    checkPromise("traffic left the rail after", awaitRailAvoided(cluster, traffic, rail, before), kRecovery);
    checkWarnedOfKind(log, kMtu1500, rail, 1);
  });
  checkNoFurtherWarning(self, log, rail, 1);
}

void holdsARailDownLongerEachTime(Rank& self) {
  constexpr size_t kRail = 1;
  Cluster cluster(self, 2);
  const Log log;
  cluster.run(kBulkStep, [&](Lockstep& traffic) {
    const RailUse before = RailUse::measureWhenSettled(cluster, traffic);
    std::vector<Seconds> absences;
    const auto hasGrown = [&] { return absences.back() > std::min(absences[0], absences[1]) + 2; };
    // The fourth hold-down is 6 s. On a busy machine the probes alone take that long, so the fifth is awaited too.
    while (absences.size() < 4 || (absences.size() == 4 && !hasGrown())) {
      {
        const GrayFault fault(cluster.network(), {1, kRail}, kSilence);
        awaitRailAvoided(cluster, traffic, kRail, before);
        waitFor("a warning", [&] { return !log.warnings().empty(); });
      }
      absences.push_back(awaitRailBack(cluster, traffic, kRail));
      note(text("back in use after ", absences.back(), " s"));
    }
    CHECK_IF_ALONE(hasGrown());
    CHECK_IF_ALONE(log.warnings({railToPeer(kRail), kSaysSilent}).size() == 1);
  });
  checkNoFurtherWarning(self, log, kRail, warningsAllowed(kSilentFlaps));
}

// Here the aggregator is the sender, so it is the one to count.
void resendsCorruptResults(Rank& self) {
  Cluster cluster(self, 2, Pattern::AllReduce);
  cluster.run(kBulkStep, [&](Lockstep& traffic) {
    const GrayFault fault(cluster.network(), {0, 1}, kCorruptLarge.impairment);
    fault.awaitHit();
    RailUse::measure(cluster, traffic, 1);
    awaitChecksumFailures(cluster.processes().back(), 1);
  });
}

// The steps are so short that the longest is the stall.
void stallsBriefly(Rank& self, int host, const Impairment& impairment, Seconds promised) {
  Cluster cluster(self, 2);
  const Log log;
  size_t rail = 0;
  cluster.run(4 * kKiB, [&](Lockstep& traffic) {
    const RailUse before = RailUse::measureWhenSettled(cluster, traffic);
    rail = before.railInUse();
    traffic.takeLongestStep();
    const GrayFault fault(cluster.network(), {host, rail}, impairment);
    awaitRailAvoided(cluster, traffic, rail, before);
    checkPromise("stall", traffic.takeLongestStep(), promised);
    // Only the host at the end of the cable can see its carrier.
    if (host == 0 && impairment.noCarrier) checkWarnedOfKind(log, {impairment, kSaysNoCarrier}, rail, 1);
    if (!impairment.noCarrier) checkWarnedOfKind(log, {impairment, kSaysSilent}, rail, 1);
  });
  checkNoFurtherWarning(self, log, rail, 1);
}

}  // namespace

void addFaultyRailScenarios(Scenarios& scenarios) {
  const auto add = [&](const char* name, Mode modes, const GrayCase& given) {
    const int hosts = given.pattern == Pattern::AllReduce ? 3 : 2;
    scenarios.push_back({text("gray/", name), hosts, modes, [=](Rank& self) { leavesAGrayRail(self, given); }});
  };
  const auto toAggregator = [](const FaultKind& kind, size_t bytes) {
    return GrayCase{.kind = kind, .bytes = bytes, .pattern = Pattern::AllReduce};
  };
  // The longest come first.
  scenarios.push_back({"gray/held-down", 2, Rdma, holdsARailDownLongerEachTime});
  add("mtu/bulk", AnyRdma, {.kind = kMtu1500, .bytes = kBulkStep, .rail = 1, .heals = true});
  add("slow/eager", Rdma, {.kind = kHundredthIn, .bytes = kEagerStep, .heals = true});
  add("loss/eager", Workers, {.kind = kLoss, .bytes = kEagerStep, .heals = true});
  add("corrupt/bulk", AnyMode, {.kind = kCorruptLarge, .bytes = kBulkStep, .rail = 1, .heals = true});
  add("flaps/bulk", Rdma, {.kind = kCarrierFlaps, .bytes = kBulkStep, .rail = 1, .heals = true});

  add("mtu/eager", AnyProtocol, {kMtu4000, kEagerStep});
  add("mtu/aggregator", Rdma, toAggregator(kMtu1500, kBulkStep));
  scenarios.push_back({"gray/mtu/small-then-eager", 2, Rdma, findsASmallMtuWhenMessagesGrow});
  add("slow/small", Rdma, {kHundredthOut, kSmallStep});
  add("slow/eager-tenth", Workers, {kTenthOut, kEagerStep});
  add("slow/bulk", Workers, {kHundredthOut, kBulkStep});
  add("slow/bulk-tenth", AnyProtocol, {kTenthIn, kBulkStep});
  add("slow/one-of-three", Rdma, {.kind = kHundredthIn, .bytes = kBulkStep, .rail = 2, .railCount = 3});
  add("slow/aggregator", Rdma, toAggregator(kHundredthIn, kEagerStep));
  add("loss/small", Rdma, {kLoss, kSmallStep});
  add("loss/bulk", Rdma, {kLoss, kBulkStep});
  add("loss/large-only-eager", Rdma, {kLossOfLarge, kEagerStep});
  add("loss/large-only-bulk", Workers, {.kind = kLossOfLarge, .bytes = kBulkStep, .rail = 1});
  add("corrupt/small", AnyProtocol, {kCorruptSmall, kSmallStep});
  add("corrupt/eager", AnyProtocol, {kCorruptLarge, kEagerStep});
  add("corrupt/aggregator-eager", Rdma, toAggregator(kCorruptLarge, kEagerStep));
  add("corrupt/aggregator-bulk", AnyProtocol, toAggregator(kCorruptLarge, kBulkStep));
  scenarios.push_back({"gray/corrupt/aggregator-results", 3, Workers, resendsCorruptResults});
  add("flaps/small", Rdma, {kCarrierFlaps, kSmallStep});
  add("flaps/silent-eager", Rdma, {kSilentFlaps, kEagerStep});
  add("flaps/silent-bulk", Workers, {kSilentFlaps, kBulkStep});

  const auto addStall = [&](const char* name, Mode modes, int host, const Impairment& impairment, Seconds promised) {
    scenarios.push_back(
        {text("gray/stall/", name), 2, modes, [=](Rank& self) { stallsBriefly(self, host, impairment, promised); }});
  };
  addStall("own-carrier", Rdma, 0, {.noCarrier = true}, kCarrierStall);
  addStall("far-carrier", Workers, 1, {.noCarrier = true}, kCarrierStall);
  addStall("silent-out", Rdma, 0, {.lossOut = 100}, kSilenceStall);
  addStall("silent-in", Workers, 0, {.lossIn = 100}, kSilenceStall);
}

}  // namespace weft::functional
