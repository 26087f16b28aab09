#include "functional/gray/lockstep.h"

#include <algorithm>
#include <utility>

#include "functional/gray/exchange.h"

namespace weft::functional {

Lockstep::Lockstep(Rank& self, Step step, size_t bytes)
    : self_(self), step_(std::move(step)), wantedBytes_(bytes), bytes_(bytes), thread_([this] { lead(); }) {}

Lockstep::~Lockstep() {
  stopping_ = true;
  thread_.join();
}

Result Lockstep::follow(Rank& self, const Step& step) {
  Result result = Result::Success;
  for (Order order; (order = self.hear<Order>(0)).steps > 0;) {
    for (int i = 0; i < order.steps && result == Result::Success; ++i) result = step(order.bytes);
  }
  return result;
}

void Lockstep::lead() {
  while (!stopping_ && result_ == Result::Success) {
    const Order order = nextOrder();
    tellAll(order);
    bytes_ = order.bytes;
    for (int i = 0; i < order.steps; ++i) {
      result_ = step_(order.bytes);
      if (result_ != Result::Success) break;
      const std::lock_guard lock(mutex_);
      longestStep_ = std::max(longestStep_, now() - progress_.at);
      progress_ = {progress_.steps + 1, now()};
    }
  }
  tellAll({});
}

Lockstep::Order Lockstep::nextOrder() {
  if (rest_ == 0) return {wantedBytes_, wantedBytes_ <= kEagerLimit ? 32 : 1};
  sleepFor(rest_);
  const uint64_t random = (mixState_ = mixState_ * 6364136223846793005 + 1442695040888963407) >> 24;
  // Whole floats, up to a limit that is as often small as eager or bulk.
  const size_t limit = std::array{size_t{256}, kEagerLimit, kBulkStep}[random % 3];
  const size_t bytes = sizeof(float) * (1 + random / 3 % (limit / sizeof(float)));
  return {bytes, bytes <= kEagerLimit ? 4 : 1};
}

void Lockstep::tellAll(const Order& order) {
  for (int rank = 1; rank < self_.count(); ++rank) self_.tell(rank, order);
}

void Lockstep::resize(size_t bytes) {
  wantedBytes_ = bytes;
  rest_ = 0;
  waitFor("steps of another size", [&] { return bytes_ == bytes; });
}

void Lockstep::mixSizes(uint64_t seed, Seconds rest) {
  mixState_ = seed;
  rest_ = rest;
}

Lockstep::Progress Lockstep::progress() const {
  const std::lock_guard lock(mutex_);
  return progress_;
}

Lockstep::Progress Lockstep::awaitStep(Place place) const {
  const uint64_t before = progress().steps;
  napUntil(
      "traffic to flow", [&] { return progress().steps > before; }, place);
  return progress();
}

Seconds Lockstep::takeLongestStep() {
  const std::lock_guard lock(mutex_);
  return std::max(std::exchange(longestStep_, 0), now() - progress_.at);
}

}  // namespace weft::functional
