#include "coll/rank/balancer.h"

#include <algorithm>
#include <cmath>

namespace weft::coll {
namespace {

constexpr Time kReviewInterval = std::chrono::milliseconds(200);
constexpr uint32_t kLeastShardsPerReview = 2;
// Equal aggregators differ by less than this factor, as their queues come and go.
constexpr double kLatencyTolerance = 2;
constexpr double kSmallStep = 1.1;
constexpr double kLargestStep = 8;
// A share this small costs little to lose, and so is halved and doubled.
constexpr double kSmallWeight = 0.25;
// An aggregator without a share is tried again with this much.
constexpr double kTrialWeight = 1.0 / 16;
constexpr double kLeastWeight = 1.0 / 24;

double ratioOf(Time time, Time usual) { return seconds(time + Time(1)) / seconds(usual + Time(1)); }

}  // namespace

void Balancer::noteResult(size_t aggregator, Time postedAt, Time arrivedAt) {
  Path& path = paths_[aggregator];
  ++path.sample.shards;
  path.sample.totalLatency += arrivedAt - postedAt;
  path.sample.busy += std::max(arrivedAt - std::max(postedAt, path.lastArrival), Time{});
  path.lastArrival = std::max(path.lastArrival, arrivedAt);
}

// The lower of the two middle ones, so that of two aggregators the faster sets the standard.
template <class Measure>
Time Balancer::medianInUse(Measure measure) const {
  std::vector<Time> values;
  for (const Path& path : paths_) {
    if (path.weight > 0) values.push_back(measure(path));
  }
  std::ranges::sort(values);
  return values[(values.size() - 1) / 2];
}

// An aggregator's rate is its share divided by its busy time. Dividing by `busier` thus gives it a share by its rate.
// Once all are always busy that says nothing, and only small steps are taken.
double Balancer::nextWeight(const Path& path, Time usualLatency, Time usualBusy) {
  const double slower = ratioOf(path.latency, usualLatency);
  const double busier = ratioOf(path.sample.busy, usualBusy);
  const bool isSmall = path.weight <= kSmallWeight;
  if (slower > kLatencyTolerance) {
    return path.weight / std::clamp(busier, isSmall && slower > 1.5 * kLatencyTolerance ? 2 : kSmallStep, kLargestStep);
  }
  if (slower < 1 / kLatencyTolerance && busier < 0.75) return path.weight * std::min(1 / busier, 2.0);
  if (slower > 1.25) return path.weight;
  return std::min(path.weight * (isSmall && slower <= 1 ? 2 : kSmallStep), 1.0);
}

std::optional<std::vector<Share>> Balancer::review(Time now) {
  const auto lacksEvidence = [](const Path& path) {
    return path.weight > 0 && path.sample.shards < kLeastShardsPerReview;
  };
  if (now - reviewedAt_ < kReviewInterval || std::ranges::any_of(paths_, lacksEvidence)) return std::nullopt;
  reviewedAt_ = now;
  for (Path& path : paths_) {
    if (path.weight > 0) path.latency = path.sample.totalLatency / path.sample.shards;
  }
  const Time usualLatency = medianInUse([](const Path& path) { return path.latency; });
  const Time usualBusy = medianInUse([](const Path& path) { return path.sample.busy; });
  double heaviest = 0;
  for (Path& path : paths_) {
    if (path.weight > 0) path.weight = nextWeight(path, usualLatency, usualBusy);
    heaviest = std::max(heaviest, path.weight);
  }

  std::vector<Share> shares;
  for (Path& path : paths_) {
    path.sample = {};
    path.weight /= heaviest;
    if (path.weight == 0) {
      if (path.retry.due(now) || path.latency < usualLatency) path.weight = kTrialWeight;
    } else if (path.weight < kLeastWeight) {
      path.weight = 0;
      path.retry.noteFailure(now);
    } else if (path.weight > kSmallWeight) {
      path.retry.reset();
    }
    shares.push_back(static_cast<Share>(std::lround(path.weight * kFullShare)));
  }
  if (shares == shares_) return std::nullopt;
  return shares_ = shares;
}

}  // namespace weft::coll
