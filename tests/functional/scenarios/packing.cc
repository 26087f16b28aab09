// Floats on slow links.
#include <unistd.h>

#include "functional/harness/network.h"
#include "functional/scenarios/scenario.h"
#include "functional/scenarios/stream_job.h"
#include "functional/stats/reading.h"

namespace weft::functional {
namespace {

constexpr int kPackedMbits = 50;  // the link is the limit even under a sanitizer

// Sends floats from rank 0 to rank 1, which checks them. Returns what the link carried, as a share of them.
double shareOnTheLink(Rank& self, const Network& network, Comm& comm) {
  Transfer(comm, messagesOf({kMiB}, 2)).finish();
  const auto count = [&] { return comm.sends() ? network.traffic(0).sent : network.traffic(0).received; };
  Transfer transfer(comm, messagesOf({kMiB + 2, kMiB - 3, 85 * kKiB, kMiB - 85 * kKiB + 1}));
  const uint64_t before = count();
  self.barrier();
  transfer.finish();
  self.barrier();
  const double share = static_cast<double>(count() - before) / (3 * kMiB);
  if (comm.sends()) note(text("the link carried ", share, " of the bytes"));
  return share;
}

void packsByDefault(Rank& self) {
  useFloatsAsPatterns();
  const Network network(self, rails(self, 1, kPackedMbits));
  Comm comm = connectRanks(self, 0, 1);
  CHECK(shareOnTheLink(self, network, comm) < 0.8);
  if (comm.sends()) {
    awaitStats(getpid(), ".devices[0].packed | .bytes > 3e6 and .bytes / .wire_bytes > 1.4");
    const std::string stats = text("./weft stats --interval 0.5 --pid ", getpid());
    shell(stats + " | grep -E 'device 0 packed .* MiB into .* MiB, 1.[45][0-9] times smaller'");
    shell(
        text("./weft stats --prometheus --pid ", getpid(), " | grep -E '^weft_peer_packed_wire_bytes_total.* [1-9]'"));
  }
  self.barrier();
}

void canBeTurnedOff(Rank& self) {
  useFloatsAsPatterns();
  setVariable("WEFT_PACKING", "off");
  const Network network(self, rails(self, 1, kPackedMbits));
  Comm comm = connectRanks(self, 0, 1);
  CHECK(shareOnTheLink(self, network, comm) >= 1);
}

void survivesALostRail(Rank& self) {
  useFloatsAsPatterns();
  setVariable("WEFT_PACKING", "always");
  StreamJob job(self, 2);
  job.startTraffic();
  job.loseRail({1, 0, Fault::Silent});
  job.stopTraffic();
  awaitStats(getpid(), ".devices[0] | .packed.bytes > .sent.bytes / 2");
}

}  // namespace

void addPackingScenarios(Scenarios& scenarios) {
  scenarios.push_back({"packing/by-default", 2, AnyRdma, packsByDefault});
  scenarios.push_back({"packing/off", 2, Rdma, canBeTurnedOff});
  scenarios.push_back({"packing/lost-rail", 2, AnyRdma, survivesALostRail});
}

}  // namespace weft::functional
