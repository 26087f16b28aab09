#pragma once

#include <cstdint>

#include "fabric/copy_engine.h"

namespace weft::rma {

// Stands for all that was in a queue at some moment.
using Ticket = uint64_t;

// A CopyQueue whose users can wait for their part. A mark costs as much as a copy, so one serves many tickets.
class TicketQueue {
 public:
  explicit TicketQueue(fabric::CopyQueue& queue) : queue_(queue), marked_(queue.latestMark()) {}

  // For adding an operation.
  fabric::CopyQueue* operator->() {
    hasUnmarked_ = true;
    return &queue_;
  }
  // It passes only after the next `mark`.
  [[nodiscard]] Ticket ticket() const { return hasUnmarked_ ? marked_ + 1 : marked_; }
  [[nodiscard]] bool hasPassed(Ticket ticket) const { return queue_.latestMark() >= ticket; }
  void mark() {
    if (hasUnmarked_) queue_.mark(++marked_);
    hasUnmarked_ = false;
  }
  void finish() {
    mark();
    queue_.finish();
  }

 private:
  fabric::CopyQueue& queue_;
  uint64_t marked_;
  bool hasUnmarked_ = false;
};

}  // namespace weft::rma
