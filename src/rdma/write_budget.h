// Keeps a completion queue from overrunning while this process does not poll, where nothing else holds writers back.
//
// Each block of an exposed buffer can bring one entry. So a buffer is exposed only if its blocks fit beside the others.
#pragma once

#include <algorithm>
#include <cstddef>

#include "stripe/wire.h"

namespace weft::rdma {

class WriteBudget {
 public:
  // See fabric::Traits::maxUnreadWrites. Some are left for the writes by which a device copies to its own GPU.
  explicit WriteBudget(size_t maxUnreadWrites) : total_(maxUnreadWrites - maxUnreadWrites / 64), free_(total_) {}

  // The most stripes of any message that fits in `bytes`.
  static size_t costOf(size_t bytes) {
    return std::min<size_t>(stripe::kMaxBlocks, stripe::divideUp(bytes, stripe::kSmallestBlock));
  }

  // What one peer holds.
  struct Holdings {
    size_t early = 0;
    size_t announced = 0;

    size_t& of(bool isEarly) { return isEarly ? early : announced; }
  };

  // A peer gets no more than is left, so one that stops cannot starve the others. A buffer that is exposed early may
  // not be written until an announced message has arrived. So those never count against one, and leave room for the
  // largest.
  bool take(size_t cost, Holdings& peer, bool early) {
    const size_t reserve = early ? std::max<size_t>(total_ / 2, stripe::kMaxBlocks) : 0;
    if (cost + reserve > free_ || peer.of(early) > free_ - cost) return false;
    free_ -= cost;
    peer.of(early) += cost;
    return true;
  }
  void give(size_t cost, Holdings& peer, bool early) {
    free_ += cost;
    peer.of(early) -= cost;
  }

 private:
  size_t total_;
  size_t free_;
};

}  // namespace weft::rdma
