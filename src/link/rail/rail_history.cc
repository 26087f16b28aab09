#include "link/rail/rail_history.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/log.h"

namespace weft::link {
namespace {

constexpr Time kForgottenAfter = 60s;
constexpr Time kFirstHoldDown = 1500ms;  // for the second departure; after the first, a rail only has to pass its test
constexpr Time kLongestHoldDown = 60s;
constexpr Time kFirstRetestPause = 1s;
constexpr Time kUrgentRetestPause = 250ms;
constexpr Time kLongestRetestPause = 8s;
constexpr unsigned kOutagesOfAFlap = 2;
constexpr unsigned kEvidenceInACrowd = 4;  // times as much
constexpr unsigned kUnsureFindings = 2;    // in a row, before a warning; see Finding::isUnsure
constexpr Time kTimeForOwnFinding = 3s;

std::string describeFinding(const Finding& finding) {
  switch (finding.fault) {
    case RailFault::None:
    case RailFault::Silent:
      return "has stopped answering";
    case RailFault::NoCarrier:
      return "has lost carrier";
    case RailFault::Flapping:
      return "flaps: again and again it drops all packets for a while";
    case RailFault::Lossy:
      return "loses packets";
    case RailFault::Slow:
      if (finding.rate == 0) return "is slow";
      return base::format("is slow: {:.1f} Mbit/s, where another rail has {:.0f}", finding.rate * 8e-6,
                          finding.otherRate * 8e-6);
    case RailFault::SmallPacketsOnly:
      if (finding.failingMtu == 0) return "passes only small packets, below the hosts' MTU";
      return base::format("passes only small packets: an MTU of {} works, and one of {} does not", finding.passingMtu,
                          finding.failingMtu);
    case RailFault::Corrupting:
      return "corrupts packets, which fail Weft's checksum and are sent again";
  }
  return {};
}

const char* adviceOn(RailFault fault) {
  switch (fault) {
    case RailFault::None:
    case RailFault::Silent:
    case RailFault::NoCarrier:
      return "Check that link's cable, switch port and firewall. If it flaps, it is held down for longer each time";
    case RailFault::Flapping:
    case RailFault::Lossy:
      return "Check that link's cable, transceivers and the switch port's error counters";
    case RailFault::Slow:
      return "Check the speed that the link has negotiated, and what else uses it";
    case RailFault::SmallPacketsOnly:
      return "Give both hosts and every switch port between them the same MTU";
    case RailFault::Corrupting:
      return "Check both NICs, their offloads, and any router or firewall that rewrites packets";
  }
  return "";
}

}  // namespace

void RailHistory::onLeaving(size_t rail) {
  Record& record = records_[rail];
  if (device_.now() - rails_.changedAt(rail) >= kForgottenAfter) record = {};
  ++record.departures;
  record.lookedSound = true;
  record.leftAt = device_.now();
  // It need not be in use any more, since the peer may have blamed it first.
  const bool isStandby = rails_.path(rail).tier > rails_.path(rails_.likeliest()).tier;
  record.isFailover = !isStandby && rails_.hasAlternativeTo(rail);
}

void RailHistory::onBack(size_t rail) {
  Record& record = records_[rail];
  record.findings = 0;
  if (std::exchange(record.isConfirmed, false)) {
    base::info("rail {} to {} is back after {:.1f} s", rails_.describe(rail), peer_.name(),
               seconds(device_.now() - record.leftAt));
  }
  record.isFailover = false;
  record.retestPause = {};
}

void RailHistory::onOutageEnded(size_t rail, bool crowded) {
  confirm(rail);
  if (!std::exchange(records_[rail].lookedSound, false)) return;
  if (++records_[rail].outages >= kOutagesOfAFlap * (crowded ? kEvidenceInACrowd : 1)) {
    onFound(rail, {RailFault::Flapping});
  }
}

void RailHistory::onFound(size_t rail, const Finding& finding, bool crowded) {
  Record& record = records_[rail];
  record.latest = finding;
  record.hadGrayFault |= isGray(finding.fault);
  rails_.setFault(rail, finding.fault);
  const bool mayBeCongestion = crowded && (finding.fault == RailFault::Lossy || finding.fault == RailFault::Slow);
  const unsigned findingsNeeded =
      std::max(mayBeCongestion ? kEvidenceInACrowd : 1, finding.isUnsure ? kUnsureFindings : 1);
  const bool isCertain = record.findings + 1 >= findingsNeeded;
  if (finding.fault > RailFault::Flapping) {
    const unsigned doublings = isCertain ? record.findings : 0;
    record.foundAt = device_.now();
    record.retestPause = base::Backoff::doubled(kFirstRetestPause, doublings, kLongestRetestPause);
  }
  ++record.findings;
  if (!isCertain) return;
  rails_.setFinding(rail, finding);
  confirm(rail);
  warn(rail, finding);
}

// What looks like loss or flapping to the peer may be a fault in our direction, which we can name better.
void RailHistory::onFoundByPeer(size_t rail, const Finding& finding) {
  std::optional<Time>& since = records_[rail].grayAtPeerSince;
  if (!isGray(finding.fault)) return since.reset();
  if (!since) since = device_.now();
  const bool hasNoBetterName = rails_.isUp(rail) && device_.now() - *since > kTimeForOwnFinding;
  if (finding.fault < RailFault::Slow && !hasNoBetterName) return;
  // While rails are searched for, one after another may join these two NICs.
  if (const Path& path = rails_.path(rail); !path.proven) {
    fabric::NicSet& warned = warnedOfGuesses_[path.local];
    if ((std::exchange(warned, static_cast<fabric::NicSet>(warned | fabric::nicBit(path.remote))) &
         fabric::nicBit(path.remote)) != 0)
      return;
  }
  warn(rail, finding);
}

void RailHistory::onSkipped(size_t rail) {
  Record& record = records_[rail];
  if (!rails_.path(rail).expected && !rails_.path(rail).proven) return;
  rails_.setFault(rail, RailFault::Silent);
  if (!std::exchange(record.isConfirmed, true)) record.leftAt = device_.now();
  if (record.warnedOf != RailFault::None) return;
  record.warnedOf = RailFault::Silent;
  const std::string& obstacle = rails_.obstacle();
  base::warn("rail {} to {} does not answer and is skipped until it does. {}", rails_.describe(rail), peer_.name(),
             obstacle.empty() ? "Check that link's cable, switch port, routes and firewall" : obstacle);
}

// With no rail up, the job may be waiting for this one to heal.
Time RailHistory::retestAt(size_t rail) const {
  const Record& record = records_[rail];
  return record.foundAt + (rails_.anyUp() ? record.retestPause : std::min(record.retestPause, kUrgentRetestPause));
}

Time RailHistory::holdDown(size_t rail) const {
  const Record& record = records_[rail];
  const unsigned level = record.hadGrayFault ? std::max(record.departures, 3U) : record.departures;
  // Without any fault found, a busy host may be all that is wrong.
  const Time longest = record.hadGrayFault ? kLongestHoldDown : kFirstHoldDown;
  return level < 2 ? Time{} : base::Backoff::doubled(kFirstHoldDown, level - 2, longest);
}

void RailHistory::confirm(size_t rail) {
  records_[rail].isConfirmed = true;
  if (std::exchange(records_[rail].isFailover, false)) ++rails_.counters(rail).failovers;
}

// One warning is enough, unless it could only say that the rail was dead, and a cause has been found since.
void RailHistory::warn(size_t rail, const Finding& finding) {
  RailFault& warnedOf = records_[rail].warnedOf;
  if (warnedOf != RailFault::None && (isGray(warnedOf) || finding.fault < RailFault::Slow)) return;
  // A fault in the other direction delays our acknowledgements, and the peer has named it.
  if (finding.fault < RailFault::Slow && rails_.faultAtPeer(rail) >= RailFault::Slow) return;
  warnedOf = finding.fault;
  base::warn("rail {} to {} {}; {}. {}", rails_.describe(rail), peer_.name(), describeFinding(finding),
             describeConsequence(rail), adviceOn(finding.fault));
}

std::string RailHistory::describeConsequence(size_t rail) const {
  const std::optional<size_t> other = rails_.controlRail();
  if (!other || rails_.isInUse(rail)) return "no rail is better";
  if (rails_.path(*other).tier <= rails_.path(rail).tier)
    return "its traffic moves to the other rails until it is back";
  return base::format("its traffic moves to the standby {} at {} Mbit/s until it is back", rails_.describe(*other),
                      rails_.speedMbps(*other));
}

std::string RailHistory::describeFaults() const {
  std::vector<std::string> faults;
  for (size_t rail = 0; rail < rails_.count(); ++rail) {
    if (isGray(rails_.fault(rail))) {
      faults.push_back(base::format("rail {} {}", rails_.describe(rail), describeFinding(records_[rail].latest)));
    } else if (isGray(rails_.faultAtPeer(rail))) {
      faults.push_back(base::format("the peer finds that rail {} {}", rails_.describe(rail),
                                    describeFinding({rails_.faultAtPeer(rail)})));
    }
  }
  return base::join(faults, "; ");
}

}  // namespace weft::link
