// Into how long stripes a transfer is cut.
#pragma once

#include <algorithm>
#include <cstddef>

namespace weft::stripe {

// NCCL keeps few messages in flight and waits for each, so even one transfer is shared out among all lanes.
inline constexpr size_t kSmallestShare = size_t{64} * 1024;
// But one rail's lanes differ only in their threads. Light traffic, whose transfers are at most this long, stays on a
// few of them and in longer stripes, and so lets the other threads sleep.
inline constexpr size_t kLongestLightTransfer = size_t{256} * 1024;
inline constexpr size_t kSmallestShareOfAThread = size_t{128} * 1024;
inline constexpr size_t kLanesForLightTraffic = 2;
// Where other transfers keep all threads busy, two stripes cost less than one for each lane.
inline constexpr size_t kShareBesideOthers = size_t{256} * 1024;

// `openTransfers` counts the others to the same peer.
inline size_t longestStripeOf(size_t bytes, size_t lanes, size_t rails, size_t openTransfers) {
  const size_t ofALane = std::max(kSmallestShare, bytes / lanes);
  if (lanes == rails) return ofALane;
  const auto atLeast = [&](size_t share) { return std::max(ofALane, std::min(share, bytes / rails)); };
  if (bytes <= kLongestLightTransfer) return atLeast(kSmallestShareOfAThread);
  const bool othersFillTheLanes = 2 * openTransfers >= lanes + 2 && bytes <= 2 * kShareBesideOthers;
  return othersFillTheLanes ? atLeast(kShareBesideOthers) : ofALane;
}

}  // namespace weft::stripe
