// No rail is sound. The job goes on while any delivers, and otherwise fails at the timeout, whatever heartbeats do.
#include <list>

#include "functional/gray/faults.h"
#include "functional/harness/options.h"
#include "functional/scenarios/scenario.h"

namespace weft::functional {
namespace {

constexpr Seconds kDeliveryTimeout = 2;

using Impairments = std::vector<Impairment>;  // one for each of host 1's rails

std::list<GrayFault> impairAll(const Cluster& cluster, const Impairments& impairments) {
  std::list<GrayFault> faults;
  for (const Impairment& impairment : impairments)
    faults.emplace_back(cluster.network(), Port{1, faults.size()}, impairment);
  return faults;
}

void failsWhenNothingIsDelivered(Rank& self, const Impairments& impairments, size_t bytes, std::string_view cause) {
  setVariable("WEFT_PEER_TIMEOUT", text(kDeliveryTimeout));
  Cluster cluster(self, static_cast<int>(impairments.size()));
  const Log log;
  const Result result = cluster.tryRun(bytes, [&](Lockstep& traffic) {
    const std::list faults = impairAll(cluster, impairments);
    waitFor("an error", [&] { return traffic.result() != Result::Success; });
    const Seconds took = now() - traffic.progress().at;
    CHECK(took > kDeliveryTimeout / 2);
    checkPromise(text("with a timeout of ", kDeliveryTimeout, " s, failed after"), took, kDeliveryTimeout + 1);
  });
  if (self.index() == 0) CHECK_EQ(result, Result::RemoteError);
  // Rank 1 may have ended its last step before rank 0 gave up.
  if (result != Result::Success) CHECK_EQ(result, Result::RemoteError);
  const bool timedOut = !log.warnings({hostName(self.next()), "answers heartbeats", "WEFT_PEER_TIMEOUT"}).empty();
  // Either rank may be the first to time out. The other then refers to that one's log.
  if (timedOut) CHECK(!log.warnings({hostName(self.next()), "rail0", cause}).empty());
  self.tell(self.next(), timedOut);
  const bool peerTimedOut = self.hear<bool>(self.next());
  CHECK(timedOut || peerTimedOut);
}

void goesOnWhileOneDelivers(Rank& self, const Impairments& impairments, size_t bytes) {
  setVariable("WEFT_PEER_TIMEOUT", text(kDeliveryTimeout));
  Cluster cluster(self, static_cast<int>(impairments.size()));
  const Log log;
  cluster.run(bytes, [&](Lockstep& traffic) {
    const std::list faults = impairAll(cluster, impairments);
    const uint64_t before = traffic.progress().steps;
    const Impairment& last = impairments.back();
    if (last.mbitsIn == 0) faults.back().awaitHit();
    sleepFor(2 * kDeliveryTimeout);
    const uint64_t steps = traffic.awaitStep().steps - before;
    note(text(steps, " steps, of at most ", traffic.takeLongestStep(), " s"));
  });
  CHECK(log.warnings().size() <= impairments.size());
}

}  // namespace

void addLastRailScenarios(Scenarios& scenarios) {
  const auto fails = [&](const char* name, Mode modes, const Impairments& impairments, size_t bytes,
                         std::string_view cause) {
    scenarios.push_back({text("gray/error/", name), 2, modes,
                         [=](Rank& self) { failsWhenNothingIsDelivered(self, impairments, bytes, cause); }});
  };
  const Impairment allDamaged{.corruptsLarge = 1};
  fails("mtu-eager", Rdma, {kMtu1500.impairment}, kEagerStep, "MTU");
  fails("mtu-bulk", SendRecv, {kMtu1500.impairment}, kBulkStep, "MTU");
  fails("corrupt-eager", Rdma, {allDamaged}, kEagerStep, "corrupt");
  fails("corrupt-and-mtu-bulk", Workers, {allDamaged, kMtu1500.impairment}, kBulkStep, "corrupt");

  const auto goesOn = [&](const char* name, Mode modes, const Impairments& impairments, size_t bytes) {
    scenarios.push_back({text("gray/no-error/", name), 2, modes,
                         [=](Rank& self) { goesOnWhileOneDelivers(self, impairments, bytes); }});
  };
  // A step takes longer than the timeout.
  goesOn("slow-bulk", Rdma, {{.mbitsIn = kGrayMbits / 20.0}}, kBulkStep);
  goesOn("mtu-and-slow", Workers, {kMtu1500.impairment, kTenthIn.impairment}, kEagerStep);
  goesOn("loss", Rdma, {{.lossIn = 2, .lossOut = 2}}, kEagerStep);
  goesOn("corrupt-eager", Rdma, {kCorruptLarge.impairment}, kEagerStep);
  goesOn("corrupt-bulk", AnyProtocol, {kCorruptLarge.impairment}, kBulkStep);
}

}  // namespace weft::functional
