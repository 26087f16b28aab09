#include "functional/gray/rail_use.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace weft::functional {
namespace {

// Fewer than any message has, and more than a bare acknowledgement of TCP's.
constexpr size_t kLeastHeaderBytes = 90;

struct Reading {
  Lockstep::Progress progress;
  std::vector<uint64_t> sent;  // by rail
};

Reading readAfterAStep(const Cluster& cluster, const Lockstep& traffic) {
  Reading reading{traffic.awaitStep(), {}};
  for (size_t rail = 0; rail < cluster.railCount(); ++rail)
    reading.sent.push_back(cluster.network().traffic(rail).sent);
  return reading;
}

template <class Condition>
Seconds awaitUse(const Cluster& cluster, const Lockstep& traffic, const std::string& awaited, Condition condition) {
  const Seconds start = now();
  for (;;) {
    const Seconds waited = traffic.awaitStep().at - start;
    const RailUse use = RailUse::measure(cluster, traffic, 0.25);
    if (condition(use)) return waited;
    if (waited > kPatience / 2) failIfAlone(text("gave up waiting for ", awaited, ", at ", use));
  }
}

}  // namespace

RailUse RailUse::measure(const Cluster& cluster, const Lockstep& traffic, Seconds span) {
  RailUse use;
  use.bytes = traffic.bytes();
  // The pace counts from here, so that a stall which is under way lowers it.
  const Lockstep::Progress earlier = traffic.progress();
  // One burst of probes outweighs many small messages, so for those the median of short slices counts.
  const Seconds slice = use.bytes <= kEagerLimit ? 0.04 : span;
  std::vector<std::vector<double>> slices(cluster.railCount());
  Reading last = readAfterAStep(cluster, traffic);
  for (const Seconds end = now() + span; now() < end;) {
    sleepFor(slice);
    const Reading previous = std::exchange(last, readAfterAStep(cluster, traffic));
    const uint64_t payload = (last.progress.steps - previous.progress.steps) * (use.bytes + kLeastHeaderBytes);
    for (size_t rail = 0; rail < slices.size(); ++rail)
      slices[rail].push_back(static_cast<double>(last.sent[rail] - previous.sent[rail]) / static_cast<double>(payload));
  }
  for (std::vector<double>& shares : slices) {
    std::sort(shares.begin(), shares.end());
    use.shares.push_back(shares[(shares.size() - 1) / 2]);
  }
  use.stepsPerSecond = static_cast<double>(last.progress.steps - earlier.steps) / (last.progress.at - earlier.at);
  return use;
}

RailUse RailUse::measureWhenSettled(const Cluster& cluster, const Lockstep& traffic) {
  for (const Seconds end = now() + kPatience / 3;;) {
    RailUse use = measure(cluster, traffic, 0.5);
    const size_t busiest = use.railInUse();
    const double others = use.shareWithout(busiest);
    const double total = others + use.shares[busiest];
    // Beside small steps, headers and heartbeats outweigh the messages.
    const bool settled = use.bytes > kSmallStep ? total > 0.9 && total < 1.3 : total < 6 && others < total / 3;
    if (settled || now() > end) return use;
  }
}

double RailUse::shareWithout(size_t rail, double heartbeats) const {
  const double idle = static_cast<double>(shares.size() - 1) * heartbeats / stepsPerSecond;
  return std::accumulate(shares.begin(), shares.end(), 0.0) - shares[rail] - idle;
}

double RailUse::heartbeats() const {
  return bytes > kSmallStep ? 0 : *std::min_element(shares.begin(), shares.end()) * stepsPerSecond;
}

size_t RailUse::railInUse(size_t preferred) const {
  const auto busiest = std::max_element(shares.begin(), shares.end());
  return shares[preferred] > *busiest * 0.7 ? preferred : static_cast<size_t>(busiest - shares.begin());
}

void append(std::string& line, const RailUse& use) {
  line += text(use.stepsPerSecond, " steps a second, in shares of");
  for (const double share : use.shares) line += text(" ", share);
}

// A job that crawls also leaves its bytes to the sound rails, so the pace counts too, as far as a busy machine allows.
Seconds awaitRailAvoided(const Cluster& cluster, const Lockstep& traffic, size_t rail, const RailUse& before) {
  return awaitUse(cluster, traffic, text("traffic to leave rail ", rail), [&](const RailUse& use) {
    return use.shareWithout(rail, before.heartbeats()) > 0.9 && use.stepsPerSecond > before.stepsPerSecond / 8;
  });
}

Seconds awaitRailBack(const Cluster& cluster, Lockstep& traffic, size_t rail) {
  traffic.resize(kBulkStep);
  return awaitUse(cluster, traffic, text("traffic to return to rail ", rail),
                  [&](const RailUse& use) { return use.shareWithout(rail) < 0.8 && use.shares[rail] > 0.2; });
}

}  // namespace weft::functional
