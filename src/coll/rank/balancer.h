// Works out the aggregators' shares from how fast each returns its shards. It runs in the first rank, which sees
// enough: an aggregator sends no result before it has every rank's input.
//
// Results are used in order, so the group moves at the pace of the aggregator whose shards take longest. Such a one
// loses share until its shards take no longer than the others', down to none if even a single shard would hold them up.
#pragma once

#include <optional>
#include <vector>

#include "base/backoff.h"
#include "coll/connection.h"

namespace weft::coll {

class Balancer {
 public:
  Balancer(size_t aggregators, Time now) : paths_(aggregators), shares_(aggregators, kFullShare), reviewedAt_(now) {}

  // For a shard that was sent under the current shares. Each aggregator's come in order.
  void noteResult(size_t aggregator, Time postedAt, Time arrivedAt);
  // New shares, once there is enough evidence for them.
  std::optional<std::vector<Share>> review(Time now);

 private:
  // What was seen since the last review.
  struct Sample {
    uint32_t shards = 0;
    Time totalLatency{};
    Time busy{};  // with at least one shard under way
  };

  struct Path {
    double weight = 1;
    Sample sample;
    Time latency{};  // the mean of the last sample that it had
    Time lastArrival{};
    base::Backoff retry{std::chrono::seconds(4), std::chrono::seconds(32)};  // while its weight is zero
  };

  template <class Measure>
  [[nodiscard]] Time medianInUse(Measure measure) const;
  static double nextWeight(const Path& path, Time usualLatency, Time usualBusy);

  std::vector<Path> paths_;
  std::vector<Share> shares_;
  Time reviewedAt_;
};

}  // namespace weft::coll
