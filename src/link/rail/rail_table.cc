#include "link/rail/rail_table.h"

#include <algorithm>
#include <tuple>

#include "base/text.h"
#include "stats/snapshot.h"

namespace weft::link {
namespace {

std::string describeNic(const fabric::Nic& nic) {
  const std::string name = base::printable(nic.name);
  return nic.ip.family == base::IpAddress::Family::None ? name : base::format("{} ({})", name, nic.ip.text());
}

constexpr bool mayChange(RailState from, RailState to) {
  using enum RailState;
  if (from == Dormant) return to == Connecting;
  if (from == Connecting) return to == Up || to == Skipped;
  if (from == Up) return to >= Suspect;
  if (from == Suspect) return to == Up || to >= Silent;
  return to == Suspect || (from == Silent && to == Down);
}

// A number that both ends agree on, so that TCP's acknowledgements ride on replies. The end with more peers decides,
// and its successive peers get successive numbers.
uint64_t turnOf(const PeerInfo& own, const PeerInfo& remote) {
  const bool weDecide = std::pair(own.generation, own.device) > std::pair(remote.generation, remote.device);
  return weDecide ? own.device + own.generation : remote.device + remote.generation;
}

}  // namespace

void RailTable::plan(const PeerInfo& own, const PeerInfo& remote) {
  remote_ = &remote;
  controlAddresses_ = remote.control;
  paths_ = planPaths(device_.nics, {remote.nics.begin(), remote.nics.size()}, device_.setup.domain);
  const auto isLocal = [&](const Path& path) {
    return device_.traits.cpuCopies && device_.nics[path.local].ip == remote.nics[path.remote].ip;
  };
  leavesHost_ = remote.device != own.device && !std::ranges::all_of(paths_, isLocal);
  if (own.wantsFewRails || remote.wantsFewRails) leaveMostDormant();
  for (Rail& rail : rails_) rail.changedAt = device_.now();
  if (!paths_.empty()) return spreadControl(turnOf(own, remote));
  std::vector<std::string> names;
  for (const fabric::Nic& nic : remote.nics) names.push_back(describeNic(nic));
  peer_.fail({Status::InvalidUsage,
              base::format("{} has only {}, which {} here cannot reach, or only through an interface that is "
                           "excluded; choose NICs of one network and address family with WEFT_NICS",
                           peer_.name(), base::join(names), describeNic(device_.nics[0]))});
}

// Each rail costs a connection. Two that should work are enough for failover.
void RailTable::leaveMostDormant() {
  std::ranges::stable_sort(paths_, {}, [](const Path& path) { return std::pair(!path.expected, path.tier); });
  for (size_t rail = 2; rail < count() && paths_[1].expected; ++rail) rails_[rail].state = RailState::Dormant;
}

// Picks one of the best rails, in an order that is the same at both ends.
void RailTable::spreadControl(uint64_t turn) {
  const auto drawbacks = [&](size_t rail) { return std::pair(paths_[rail].tier, UINT32_MAX - speedMbps(rail)); };
  std::vector<size_t> best;
  for (size_t rail = 0; rail < count(); ++rail) {
    if (!best.empty() && drawbacks(rail) < drawbacks(best[0])) best.clear();
    if (best.empty() || drawbacks(rail) == drawbacks(best[0])) best.push_back(rail);
  }
  const bool byOurNics = device_.info.device < remote_->device;
  std::ranges::stable_sort(best, {}, [&](size_t rail) { return byOurNics ? paths_[rail].local : paths_[rail].remote; });
  preferredForControl_ = best[turn % best.size()];
}

void RailTable::setState(size_t rail, RailState to) {
  Rail& entry = rails_[rail];
  WEFT_ASSERT(mayChange(entry.state, to), "a rail changes its state only as RailState describes");
  if (answers(rail) && to != RailState::Up) lost_.set(rail);
  entry.isBlamed =
      to != RailState::Up && (entry.isBlamed || to == RailState::Down || (isUp(rail) && to == RailState::Suspect));
  entry.state = to;
  entry.changedAt = device_.now();
  entry.rate = 0;
  if (to == RailState::Up) {
    entry.fault = RailFault::None;
    entry.finding = {};
    entry.passes = Passes::AllSizes;
  } else if (!answers(rail) && entry.passes == Passes::AllSizes) {
    entry.passes = Passes::Unknown;
  }
  if (answers(rail)) paths_[rail].proven = true;
  chooseRails();
  peer_.wake();
}

void RailTable::setFault(size_t rail, RailFault fault) {
  rails_[rail].fault = fault;
  chooseRails();
}

void RailTable::setPasses(size_t rail, Passes passes) {
  rails_[rail].passes = passes;
  chooseRails();
}

void RailTable::setHeldDown(size_t rail, bool isHeldDown) {
  if (std::exchange(rails_[rail].isHeldDown, isHeldDown) != isHeldDown) chooseRails();
}

void RailTable::setFaultAtPeer(size_t rail, const FaultyRail* report) {
  Rail& entry = rails_[rail];
  const bool isBlamed = report != nullptr;
  const std::tuple latest{isBlamed, isBlamed ? report->fault : RailFault::None,
                          isBlamed && report->isDown && !device_.traits.cheapEndpoints};
  auto known = std::tie(entry.isBlamedByPeer, entry.faultAtPeer, entry.isOneWay);
  if (known == latest) return;
  known = latest;
  chooseRails();
}

bool RailTable::allUp() const {
  for (size_t rail = 0; rail < count(); ++rail) {
    if (!isUp(rail) && !isUnlikely(rail) && state(rail) != RailState::Dormant) return false;
  }
  return true;
}

bool RailTable::anyUp() const {
  return std::ranges::any_of(rails_, [](const Rail& rail) { return rail.state == RailState::Up; });
}

RailTable::Soundness RailTable::soundness(size_t rail) const {
  using enum Soundness;
  // Traffic would block the heartbeats of a rail that passes only small packets, and hide the cause from its test.
  constexpr Time kWaitForTest = 1s;
  const Rail& entry = rails_[rail];
  if (!answers(rail)) return Unusable;
  for (size_t other = 0; other < count() && entry.isOneWay; ++other) {
    if (answers(other) && !isOneWay(other)) return Unusable;
  }
  if (isUp(rail)) return isGray(entry.faultAtPeer) ? Doubtful : entry.isBlamedByPeer ? BlamedByPeer : Sound;
  if (entry.isHeldDown) return HeldDown;
  if (entry.passes == Passes::AllSizes) return entry.fault == RailFault::Corrupting ? Corrupting : Doubtful;
  const bool waits = entry.passes == Passes::Unknown && device_.now() - entry.changedAt < kWaitForTest;
  return waits ? Unusable : MayDropLargePackets;
}

bool RailTable::hasAlternativeTo(size_t rail) const {
  for (size_t other = 0; other < count(); ++other) {
    if (other != rail && soundness(other) <= Soundness::Corrupting) return true;
  }
  return false;
}

void RailTable::chooseRails() {
  std::pair<Soundness, uint8_t> best{Soundness::MayDropLargePackets, UINT8_MAX};
  RailMask chosen;
  for (size_t rail = 0; rail < count(); ++rail) {
    const std::pair drawbacks{soundness(rail), paths_[rail].tier};
    if (drawbacks < best) chosen.reset();
    best = std::min(best, drawbacks);
    chosen[rail] = drawbacks == best;
  }
  mayDropLargePackets_ = best.first == Soundness::MayDropLargePackets;
  if (chosen != inUse_) peer_.wake();
  lost_ |= std::exchange(inUse_, chosen) & ~chosen;
  chooseControlRail();
}

void RailTable::preferForControl(size_t rail) {
  preferredForControl_ = rail;
  chooseControlRail();
}

void RailTable::avoidForControl(size_t rail, bool avoids) {
  avoided_[rail] = avoids;
  chooseControlRail();
}

// Control packets stay on one rail, where they keep their order, and leave it for good only for a much faster one.
void RailTable::chooseControlRail() {
  const RailMask candidates = (inUse_ & ~avoided_).any() ? inUse_ & ~avoided_ : inUse_;
  controlRail_.reset();
  for (size_t step = 0; step < count(); ++step) {
    const size_t rail = (preferredForControl_ + step) % count();
    if (!candidates[rail]) continue;
    if (!controlRail_) controlRail_ = rail;
    const double toBeat = 3 * rate(*controlRail_);
    if (toBeat > 0 && rate(rail) > toBeat) controlRail_ = rail;
  }
  if (controlRail_ && candidates[preferredForControl_]) preferredForControl_ = *controlRail_;
}

uint32_t RailTable::speedMbps(size_t rail) const {
  return std::min(device_.nics[paths_[rail].local].speedMbps, remote_->nics[paths_[rail].remote].speedMbps);
}

bool RailTable::hasReached(const base::IpAddress& address) const {
  return std::any_of(paths_.begin(), paths_.end(),
                     [&](const Path& path) { return path.proven && remote_->nics[path.remote].ip == address; });
}

bool RailTable::hasReachedAny() const { return std::ranges::any_of(paths_, &Path::proven); }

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
  if (soundness(rail) == Soundness::Sound) {
    into.state = isInUse(rail) ? Shown::Up : Shown::Standby;
  } else if (answers(rail)) {
    into.state = Shown::Suspect;
  } else if (state(rail) == RailState::Dormant) {
    into.state = Shown::Standby;
  } else {
    into.state = state(rail) == RailState::Connecting ? Shown::Connecting : Shown::Down;
  }
  into.counters = rails_[rail].counters;
  constexpr std::array kFaultNames{"", "silent", "no-carrier", "flapping", "lossy", "slow", "mtu", "corrupting"};
  const bool neverAnswered = state(rail) == RailState::Skipped && !isUnlikely(rail);
  const RailFault found = neverAnswered ? RailFault::Silent : isUp(rail) ? RailFault::None : finding(rail).fault;
  into.fault = kFaultNames.at(static_cast<size_t>(found));
}

}  // namespace weft::link
