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

  // `ofPeer` is what the peer holds. It gets no more than is left, so one that stops cannot starve the others. A buffer
  // that is exposed early may never be written, so those leave half for the messages that have been announced.
  bool take(size_t cost, size_t& ofPeer, bool early) {
    if (cost + (early ? total_ / 2 : 0) > free_ || ofPeer > free_ - cost) return false;
    free_ -= cost;
    ofPeer += cost;
    return true;
  }
  void give(size_t cost, size_t& ofPeer) {
    free_ += cost;
    ofPeer -= cost;
  }

 private:
  size_t total_;
  size_t free_;
};

}  // namespace weft::rdma
