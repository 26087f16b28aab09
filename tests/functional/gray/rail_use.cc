#include "functional/gray/rail_use.h"

#include <algorithm>
#include <numeric>

namespace weft::functional {
namespace {

// Fewer than any message has, and more than a bare acknowledgement of TCP's.
constexpr size_t kLeastHeaderBytes = 90;

template <class Condition>
Seconds awaitUse(const Cluster& cluster, const Lockstep& traffic, const std::string& awaited, Condition condition) {
  const Seconds start = now();
  for (;;) {
    const Seconds waited = traffic.awaitStep().at - start;
    const RailUse use = RailUse::measure(cluster, traffic, 0.25);
    if (condition(use)) return waited;
    if (waited > kPatience / 2) fail(text("gave up waiting for ", awaited, ", at ", use));
  }
}

}  // namespace

RailUse RailUse::measure(const Cluster& cluster, const Lockstep& traffic, Seconds span) {
  const auto sent = [&](size_t rail) { return static_cast<double>(cluster.network().traffic(rail).sent); };
  // The pace counts from here, so that a stall which is under way lowers it.
  const Lockstep::Progress earlier = traffic.progress();
  const Lockstep::Progress first = traffic.awaitStep();
  RailUse use;
  use.bytes = traffic.bytes();
  for (size_t rail = 0; rail < cluster.railCount(); ++rail) use.shares.push_back(sent(rail));
  sleepFor(span);
  const Lockstep::Progress last = traffic.awaitStep();
  const auto payload = static_cast<double>((last.steps - first.steps) * (use.bytes + kLeastHeaderBytes));
  for (size_t rail = 0; rail < cluster.railCount(); ++rail)
    use.shares[rail] = (sent(rail) - use.shares[rail]) / payload;
  use.stepsPerSecond = static_cast<double>(last.steps - earlier.steps) / (last.at - earlier.at);
  return use;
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
