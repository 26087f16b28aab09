#include "link/rail/rail_table.h"

#include <algorithm>

#include "base/log.h"
#include "stats/snapshot.h"

namespace weft::link {
namespace {

std::string describeNic(const fabric::Nic& nic) {
  const std::string name = base::printable(nic.name);
  return nic.ip.family == base::IpAddress::Family::None ? name : base::format("{} ({})", name, nic.ip.text());
}

constexpr bool mayChange(RailState from, RailState to) {
  using enum RailState;
  if (to == Up) return from != Up;
  return (from == Connecting && to == Skipped) || (from == Up && to >= Silent) || (from == Silent && to == Down);
}

}  // namespace

void RailTable::plan(const PeerInfo& remote) {
  remote_ = &remote;
  paths_ = planPaths(device_.nics, {remote.nics.begin(), remote.nics.size()}, device_.setup.domain);
  for (Rail& rail : rails_) rail.changedAt = device_.now();
  if (!paths_.empty()) return;
  std::vector<std::string> names;
  for (const fabric::Nic& nic : remote.nics) names.push_back(describeNic(nic));
  peer_.fail({Status::InvalidUsage,
              base::format("{} has only {}, which {} here cannot reach; choose NICs of one network and address "
                           "family with WEFT_NICS",
                           peer_.name(), base::join(names), describeNic(device_.nics[0]))});
}

void RailTable::setState(size_t rail, RailState to) {
  Rail& entry = rails_[rail];
  const RailState from = entry.state;
  WEFT_ASSERT(mayChange(from, to), "a rail changes its state only as RailState describes");
  logChange(rail, from, to);
  entry.state = to;
  if (from == RailState::Up || to == RailState::Up) entry.changedAt = device_.now();
  if (from == RailState::Up && to == RailState::Down) ++entry.counters.failovers;
  if (to == RailState::Up) paths_[rail].proven = true;
  chooseControlRail();
}

void RailTable::logChange(size_t rail, RailState from, RailState to) const {
  using enum RailState;
  constexpr Time kOutageWorthAWarning = 2s;
  const Time absence = device_.now() - changedAt(rail);
  if (from == Up && to == Down) {
    base::warn(
        "rail {} to {} has stopped answering; its traffic moves to the other rails until it is back. Check "
        "that link's cable, switch port and firewall",
        describe(rail), peer_.name());
  } else if (to == Skipped || to == Down) {
    base::warn("rail {} to {} does not answer and is skipped until it does. {}", describe(rail), peer_.name(),
               obstacle_.empty() ? "Check that link's cable, switch port, routes and firewall" : obstacle_);
  } else if (from == Skipped || from == Down) {
    base::info("rail {} to {} is back after {:.1f} s", describe(rail), peer_.name(), seconds(absence));
  } else if (from == Silent && !controlRail_ && absence + kTotalSilence >= kOutageWorthAWarning) {
    base::warn("{} did not answer on any rail ({}) for {:.1f} s; traffic goes on", peer_.name(), describeAll(),
               seconds(absence + kTotalSilence));
  }
}

bool RailTable::allUp() const {
  const std::span used = std::span(rails_).first(count());
  return std::all_of(used.begin(), used.end(), [](const Rail& rail) { return rail.state == RailState::Up; });
}

uint32_t RailTable::speedMbps(size_t rail) const {
  return std::min(device_.nics[paths_[rail].local].speedMbps, remote_->nics[paths_[rail].remote].speedMbps);
}

bool RailTable::hasReached(const base::IpAddress& address) const {
  return std::any_of(paths_.begin(), paths_.end(),
                     [&](const Path& path) { return path.proven && remote_->nics[path.remote].ip == address; });
}

bool RailTable::hasReachedAny() const { return std::ranges::any_of(paths_, &Path::proven); }

// Control packets stay on one rail, where they keep their order, and leave it only for a much faster one.
void RailTable::chooseControlRail() {
  if (controlRail_ && !isUp(*controlRail_)) controlRail_.reset();
  for (size_t rail = 0; rail < count(); ++rail) {
    const double toBeat = controlRail_ ? 3 * rails_[*controlRail_].rate : 0;
    if (isUp(rail) && (!controlRail_ || (toBeat > 0 && rails_[rail].rate > toBeat))) controlRail_ = rail;
  }
}

size_t RailTable::likeliest() const {
  if (controlRail_) return *controlRail_;
  const auto proven = std::find_if(paths_.begin(), paths_.end(), [](const Path& path) { return path.proven; });
  return proven != paths_.end() ? static_cast<size_t>(proven - paths_.begin()) : 0;
}

std::string RailTable::describe(size_t rail) const {
  return describeNic(device_.nics[paths_[rail].local]) + " -> " + describeNic(remote_->nics[paths_[rail].remote]);
}

std::string RailTable::describeAll() const {
  std::vector<std::string> each(count());
  for (size_t rail = 0; rail < count(); ++rail) each[rail] = describe(rail);
  return base::join(each);
}

void RailTable::measure(size_t rail, stats::Rail& into) const {
  using Shown = stats::Rail::State;
  into.nic = device_.nics[paths_[rail].local].name;
  into.peerNic = remote_->nics[paths_[rail].remote].name;
  into.state = isUp(rail) ? Shown::Up : state(rail) == RailState::Connecting ? Shown::Connecting : Shown::Down;
  into.counters = rails_[rail].counters;
}

}  // namespace weft::link
