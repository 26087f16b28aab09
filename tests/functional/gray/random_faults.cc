#include "functional/gray/random_faults.h"

#include <algorithm>

#include "functional/gray/faults.h"

namespace weft::functional {
namespace {

struct NamedImpairment {
  const char* name;
  Impairment impairment;
};

constexpr std::array<NamedImpairment, 16> kRandomKinds{{
    {"MTU 1500", kMtu1500.impairment},
    {"MTU 4000", kMtu4000.impairment},
    {"a tenth of the rate in", kTenthIn.impairment},
    {"a tenth of the rate out", kTenthOut.impairment},
    {"a hundredth of the rate in", kHundredthIn.impairment},
    {"a hundredth of the rate out", kHundredthOut.impairment},
    {"loss", kLoss.impairment},
    {"loss of large packets", kLossOfLarge.impairment},
    {"corruption of large packets", {.corruptsLarge = 20}},
    {"corruption of small packets", {.corruptsSmall = 10}},
    {"silent flaps", kSilentFlaps.impairment},
    {"flaps of carrier", kCarrierFlaps.impairment},
    {"silence", kSilence},
    {"silence one way", {.lossIn = 100}},
    {"every connection dies in mid-message", {.silencesConnections = 1}},
    {"some connections die in mid-message", {.silencesConnections = 30}},
}};

}  // namespace

RandomFaults::RandomFaults(const Cluster& cluster, uint64_t seed, const Pace& pace)
    : cluster_(cluster), random_(seed), pace_(pace) {}

// The new one is healed before the old one can fail.
void RandomFaults::moveSoundRail() {
  soundRail_ = (soundRail_ + 1 + below(cluster_.railCount() - 1)) % cluster_.railCount();
  active_.remove_if([&](const Active& active) { return active.port.nic == soundRail_; });
  movedAt_ = now();
  trace(text("the sound rail is now rail", soundRail_));
}

bool RandomFaults::mayFail(Port port) const {
  const auto isThere = [&](const Active& active) {
    return active.port.host == port.host && active.port.nic == port.nic;
  };
  return port.nic != soundRail_ && std::none_of(active_.begin(), active_.end(), isThere);
}

void RandomFaults::addOne() {
  const auto hosts = static_cast<size_t>(cluster_.self().count());
  const Seconds due = now() + upTo(2 * pace_.betweenFaults);
  for (;; sleepFor(0.02)) {
    active_.remove_if([](const Active& active) { return active.until < now(); });
    if (now() < due) continue;
    if (now() - movedAt_ > pace_.soundRailMoves) moveSoundRail();
    const Port port{static_cast<int>(below(hosts)), below(cluster_.railCount())};
    if (!mayFail(port)) continue;
    const auto& [name, impairment] = kRandomKinds[below(kRandomKinds.size())];
    trace(text("fault ", ++count_, ": ", name));
    active_.emplace_back(cluster_.network(), port, impairment, now() + 0.2 + upTo(pace_.longestFault - 0.2));
    return;
  }
}

}  // namespace weft::functional
