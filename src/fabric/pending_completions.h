#pragma once

#include <cstddef>
#include <deque>
#include <new>
#include <span>
#include <utility>

#include "fabric/fabric.h"

namespace weft::fabric {

// Completions that wait for a later poll. They are added where nothing may fail, as when an endpoint closes.
class PendingCompletions {
 public:
  [[nodiscard]] bool empty() const { return waiting_.empty() && !lostSome_; }
  [[nodiscard]] size_t size() const { return waiting_.size(); }

  void add(std::span<const Completion> completions) noexcept try {
    waiting_.insert(waiting_.end(), completions.begin(), completions.end());
  } catch (const std::bad_alloc&) {
    lostSome_ = true;
  }

  // If there was no memory to keep some, this throws instead, so that the poll's caller fails what waits for them.
  size_t take(std::span<Completion> into) {
    if (std::exchange(lostSome_, false)) throw std::bad_alloc();
    size_t taken = 0;
    for (; taken < into.size() && !waiting_.empty(); waiting_.pop_front()) into[taken++] = waiting_.front();
    return taken;
  }

 private:
  std::deque<Completion> waiting_;
  bool lostSome_ = false;
};

}  // namespace weft::fabric
