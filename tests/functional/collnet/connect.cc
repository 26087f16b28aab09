// connect always returns, and with the same outcome on all ranks, so that NCCL either uses CollNet everywhere or falls
// back.
#include <sys/mman.h>
#include <unistd.h>

#include "functional/collnet/scenarios.h"
#include "functional/harness/network.h"
#include "functional/harness/transfer.h"

namespace weft::functional {
namespace {

constexpr Seconds kConnectTimeout = 2;

void checkConnectFails(Group& group, Log::Words reason) {
  const Log log;
  CHECK(group.connect() != Result::Success);
  CHECK_EQ(log.warnings(reason).size(), 1);
}

void checkAllFallBack(Job& job, Log::Words reason) {
  Group group(job.self(), job.plugin(), interleaved(job.self().count()));
  checkConnectFails(group, reason);
  Ring ring(job.self());
  circulate(ring, messagesOf({8, kMiB}));
  job.self().barrier();
}

void checkAllRunOn(Job& job, std::string_view reducers) {
  Group group(job);
  exercise(group);
  group.closeOn(reducers);
  job.self().barrier();
}

void declinesWhenOff(Rank& self, int firstThatIsOff) {
  if (self.index() >= firstThatIsOff) setVariable("WEFT_COLLNET", "off");
  Job job(self);
  job.plugin().checkDevicesAreTheNets();
  checkAllFallBack(job, {"WEFT_COLLNET=off"});
}

void staysEmbeddedWhenTold(Rank& self) {
  Job job(self, 1);
  setVariable("WEFT_COLLNET", "embedded");
  checkAllRunOn(job, "embedded reducers");
}

// The missing rank has listened, as it always has under NCCL. It comes when the others have given up.
void givesUpOnAMissingRank(Rank& self, int missing) {
  setVariable("WEFT_PEER_TIMEOUT", text(kConnectTimeout));
  Job job(self);
  Group group(self, job.plugin(), inOrder(self.count()));
  const Seconds start = now();
  if (self.index() != missing) {
    checkConnectFails(group, {missing == 0 ? "first rank" : text("rank ", missing), "connect"});
    CHECK(now() - start > kConnectTimeout / 2);
    checkPromise("gave up after", now() - start, kConnectTimeout + 1);
  }
  self.barrier();
  if (self.index() == missing) CHECK(group.connect() != Result::Success);
  self.barrier();
}

void waitsForALateRank(Rank& self) {
  Job job(self, 1);
  Group group(self, job.plugin(), interleaved(self.count()));
  sleepFor(0.5 * ((self.index() + 2) % 3));
  CHECK_OK(group.connect());
  exercise(group);
  self.barrier();
}

// Rank 0's host has the aggregators. The last rank has no NIC on the second rail.
void leavesOutWhatOneRankCannotReach(Rank& self, bool anotherServesAll) {
  setVariable("WEFT_TOKEN", "secret");
  const Network network(self, rails(self, self.index() == 2 ? 1 : 2));
  Job job(self);
  for (int rail = anotherServesAll ? 0 : 1; rail < 2; ++rail) {
    job.addAggregator(0, self.index() == 0 ? job.aggregators().emplace_back(railAddress(0, rail)).address() : "");
  }
  if (!anotherServesAll) return checkAllFallBack(job, {railAddress(0, 1), "unreachable"});
  const Log log;
  checkAllRunOn(job, "1 aggregator");
  CHECK_EQ(log.warnings({"collnet", railAddress(0, 1), "unreachable"}).size(), 1);
}

void failsWhenNothingListens(Rank& self) {
  Job job(self, 1);
  job.aggregators().clear();
  checkAllFallBack(job, {variable("WEFT_AGGREGATORS"), "nothing listens"});
}

void failsOnOneWrongToken(Rank& self, const char* wrongToken) {
  setVariable("WEFT_TOKEN", "open sesame");
  Job job(self, 1);
  if (self.index() == 1) setVariable("WEFT_TOKEN", wrongToken);
  const Log log;
  checkAllFallBack(job, {"token", variable("WEFT_AGGREGATORS")});
  CHECK(log.warnings({"sesame"}).empty() && log.infos({"sesame"}).empty());
}

void readsTheTokenFromAFile(Rank& self) {
  const int file = memfd_create("token", 0);
  CHECK_EQ(write(file, "Open Sesame\n", 12), 12);
  if (self.index() == 1) {
    setVariable("WEFT_TOKEN", "Open Sesame");
  } else {
    setVariable("WEFT_TOKEN_FILE", text("/proc/self/fd/", file));
  }
  Job job(self, 1);
  checkAllRunOn(job, job.reducers());
}

void listensOnlyOnLoopbackWithoutAToken(Rank& self) {
  const Network network(self, rails(self, 1));
  for (const std::string& host : {railAddress(0, 0), std::string("0.0.0.0")}) {
    shell(text("status=0; said=$(timeout 30 ./weft aggregator --listen ", host,
               ":0 2>&1) || status=$?; echo \"$said\";",
               "[ $status != 0 ]; [ $status != 124 ]; echo \"$said\" | grep -q 'loopback.*WEFT_TOKEN'"));
  }
}

}  // namespace

void addCollNetConnectScenarios(Scenarios& scenarios) {
  const auto add = [&](const char* name, std::function<void(Rank&)> run, int ranks = 3) {
    scenarios.push_back({text("collnet/connect/", name), ranks, Untouched, std::move(run)});
  };
  add("first-rank-missing", [](Rank& self) { givesUpOnAMissingRank(self, 0); });
  add("last-rank-missing", [](Rank& self) { givesUpOnAMissingRank(self, 2); });
  add("late-rank", waitsForALateRank);
  add(
      "off-on-all", [](Rank& self) { declinesWhenOff(self, 0); }, 2);
  add("off-on-one", [](Rank& self) { declinesWhenOff(self, 2); });
  add("told-embedded", staysEmbeddedWhenTold, 2);
  add("one-unreachable", [](Rank& self) { leavesOutWhatOneRankCannotReach(self, true); });
  add("only-one-unreachable", [](Rank& self) { leavesOutWhatOneRankCannotReach(self, false); });
  add("nothing-listens", failsWhenNothingListens, 2);
  add("wrong-token", [](Rank& self) { failsOnOneWrongToken(self, "open sesamE"); });
  add(
      "missing-token", [](Rank& self) { failsOnOneWrongToken(self, ""); }, 2);
  add("token-file", readsTheTokenFromAFile, 2);
  add("no-token-no-network", listensOnlyOnLoopbackWithoutAToken, 1);
}

}  // namespace weft::functional
