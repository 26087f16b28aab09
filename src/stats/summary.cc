#include "stats/summary.h"

#include <algorithm>

#include "base/text.h"

namespace weft::stats {
namespace {

constexpr size_t kMostPeersInTheLog = 16;

std::string describe(const Traffic& traffic) {
  return base::format("sent {} bytes in {} messages, received {} in {}", traffic.sent.bytes, traffic.sent.messages,
                      traffic.received.bytes, traffic.received.messages);
}

std::string describe(const RailCounters& counters) {
  return base::format("retransmissions {}, failovers {}, checksum failures {}", counters.retransmissions,
                      counters.failovers, counters.checksumFailures);
}

std::string describe(const Peer& peer) {
  std::string line = base::format("{}: {}, waited {:.1f} s in all and {:.1f} s at the end", peer.identity.describe(),
                                  describe(peer.traffic), inSeconds(peer.waited.forPeer + peer.waited.forTransfers),
                                  inSeconds(std::max(peer.oldestSend, peer.oldestReceive)));
  for (const Rail& rail : peer.rails) {
    line += base::format("; {} {}, {} bytes, round trip {} us, {}", base::printable(rail.nic), nameOf(rail.state),
                         rail.counters.deliveredBytes, rail.roundTrip / 1000, describe(rail.counters));
  }
  return line;
}

}  // namespace

std::string summarize(const DeviceSnapshot& device) {
  return base::format("{}, waited {:.1f} s, {}", describe(device.traffic), inSeconds(device.waits.total),
                      describe(device.allRails));
}

std::vector<std::string> summarizePeers(const DeviceSnapshot& device) {
  std::vector<const Peer*> peers;
  for (const Peer& peer : device.peers) peers.push_back(&peer);
  std::ranges::stable_sort(peers, std::greater(),
                           [](const Peer* peer) { return std::max(peer->oldestSend, peer->oldestReceive); });
  std::vector<std::string> lines;
  for (const LostPeer& lost : device.lostPeers) lines.push_back("lost " + describe(lost.last));
  for (const Peer* peer : peers) {
    if (lines.size() < kMostPeersInTheLog) lines.push_back(describe(*peer));
  }
  return lines;
}

}  // namespace weft::stats
