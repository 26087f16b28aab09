#include "cli/stats/report.h"

#include <algorithm>
#include <map>

namespace weft::cli {
namespace {

constexpr stats::Nanoseconds kStaleAfter = 2'000'000'000;

template <class Item>
stats::WireVector<Item> matchById(const stats::WireVector<Item>& now, const stats::WireVector<Item>& before) {
  std::map<decltype(Item::id), const Item*> known;
  for (const Item& item : before) known[item.id] = &item;
  stats::WireVector<Item> matched;
  for (const Item& item : now) matched.push_back(known.contains(item.id) ? *known[item.id] : Item{});
  return matched;
}

// Peers and groups come and go, so they are matched by id. Devices and rails keep their indexes.
stats::Snapshot alignedWith(const stats::Snapshot& now, stats::Snapshot before) {
  before.devices.resize(now.devices.size());
  for (size_t device = 0; device < now.devices.size(); ++device) {
    const stats::WireVector<stats::Peer>& peers = now.devices[device].peers;
    stats::WireVector<stats::Peer>& matched = before.devices[device].peers;
    matched = matchById(peers, matched);
    for (size_t peer = 0; peer < peers.size(); ++peer) matched[peer].rails.resize(peers[peer].rails.size());
  }
  before.collNet.groups = matchById(now.collNet.groups, before.collNet.groups);
  return before;
}

}  // namespace

bool WatchedProcess::isStale() const { return age > kStaleAfter; }

std::optional<double> WatchedProcess::interval() const {
  if (earlier.takenAt == 0 || now.takenAt <= earlier.takenAt) return std::nullopt;
  return inSeconds(now.takenAt - earlier.takenAt);
}

std::optional<double> WatchedProcess::perSecond(uint64_t count, uint64_t earlierCount) const {
  const std::optional<double> seconds = interval();
  if (!seconds || count < earlierCount) return std::nullopt;
  return static_cast<double>(count - earlierCount) / *seconds;
}

// A wait may be counted in one piece, at its end.
std::optional<double> WatchedProcess::shareOfTime(stats::Nanoseconds time, stats::Nanoseconds earlierTime) const {
  const std::optional<double> rate = perSecond(time, earlierTime);
  return rate ? std::optional(std::min(*rate / 1e9, 1.0)) : std::nullopt;
}

std::optional<double> WatchedProcess::gbitPerSecond(uint64_t bytes, uint64_t earlierBytes) const {
  const std::optional<double> rate = perSecond(bytes, earlierBytes);
  return rate ? std::optional(*rate * 8 / 1e9) : std::nullopt;
}

void StatsReport::compareWith(const StatsReport& previous) {
  for (WatchedProcess& process : processes) {
    stats::Snapshot before;
    for (const WatchedProcess& candidate : previous.processes) {
      if (candidate.pid == process.pid && candidate.now.startedAt == process.now.startedAt) before = candidate.now;
    }
    process.earlier = alignedWith(process.now, std::move(before));
  }
}

}  // namespace weft::cli
