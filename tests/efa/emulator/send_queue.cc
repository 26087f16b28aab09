#include "efa/emulator/send_queue.h"

#include <algorithm>

namespace weft::efa {

Seconds SendQueue::dueAt() const {
  if (fetched_ != static_cast<uint16_t>(doorbell)) return 0;
  if (!ready_.empty()) return blockedUntil_;
  return retries_.empty() ? kNever : retries_.begin()->first;
}

bool SendQueue::serve(Seconds now) {
  // SRD keeps no order. Mostly the oldest operation goes first, so that it also ends early.
  constexpr size_t kReorderWindow = 16;
  constexpr unsigned kReorderOneIn = 3;

  while (!retries_.empty() && retries_.begin()->first <= now) {
    ready_.push_back(retries_.extract(retries_.begin()).mapped());
  }
  fetch();
  blockedUntil_ = 0;
  while (!ready_.empty()) {
    const size_t window = random_() % kReorderOneIn == 0 ? std::min(ready_.size(), kReorderWindow) : 1;
    const auto chosen = ready_.begin() + static_cast<ptrdiff_t>(random_() % window);
    const Step step = chosen->step(now);
    switch (step.kind) {
      case Step::Moved:
        return true;
      case Step::Blocked:
        blockedUntil_ = step.time;
        return false;
      case Step::Ended:
        completions_.push(chosen->completion(step.status));
        ready_.erase(chosen);
        return true;
      case Step::Retry:
        retries_.emplace(step.time, *chosen);
        ready_.erase(chosen);
    }
  }
  return false;
}

void SendQueue::flush() {
  fetch();
  for (const auto& [time, operation] : retries_) completions_.push(operation.completion(Status::Flushed));
  for (const Operation& operation : ready_) completions_.push(operation.completion(Status::Flushed));
  retries_.clear();
  ready_.clear();
}

void SendQueue::fetch() {
  while (fetched_ != static_cast<uint16_t>(doorbell)) {
    ready_.emplace_back(initiator, ring[fetched_++ % ring.size()], random_);
  }
}

}  // namespace weft::efa
