#include "link/rail/path_search.h"

#include <algorithm>
#include <array>

namespace weft::link {

RailMask PathSearch::tick() {
  // Turns grow longer after each pass over all NICs, in case the peer is far away or busy.
  const Time turnLength = std::min<Time>(300ms * static_cast<int64_t>(1 + turn_ / fabric::kMaxMembers), 2s);
  const bool everyNicReachesAll = device_.nics[0].ip.family == base::IpAddress::Family::None;
  // A device that searched for itself would follow its own heartbeats back, and never keep a path until the echo came.
  const bool isSelf = rails_.remote().device == device_.info.device;
  if (device_.now() - turnAt_ < turnLength || everyNicReachesAll || isSelf) return {};

  std::array<uint8_t, kMaxRails> before{};
  for (size_t rail = 0; rail < rails_.count(); ++rail) before[rail] = rails_.path(rail).remote;
  turnAt_ = device_.now();
  aimPaths(rails_.paths(), ++turn_);
  RailMask changed;
  for (size_t rail = 0; rail < rails_.count(); ++rail) changed[rail] = before[rail] != rails_.path(rail).remote;
  return changed;
}

std::optional<size_t> PathSearch::followBack(const Heartbeat& heartbeat) {
  if (rails_.controlRail() || turn_ == 0) return std::nullopt;
  const std::optional<size_t> rail = aimAlong(rails_.paths(), heartbeat.toNic, heartbeat.fromNic);
  if (rail) turnAt_ = device_.now();
  return rail;
}

}  // namespace weft::link
