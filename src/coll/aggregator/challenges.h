// The challenges that an aggregator has given out. Each can be answered once, and not for long.
#pragma once

#include <deque>
#include <set>

#include "coll/proof.h"

namespace weft::coll {

class Challenges {
 public:
  explicit Challenges(fabric::Entropy& entropy) : entropy_(entropy) {}

  Nonce issue(fabric::Time now) {
    forgetOld(now);
    const Nonce challenge = drawNonce(entropy_);
    open_.insert(challenge);
    issued_.emplace_back(now, challenge);
    return challenge;
  }

  // Whether it was open. It no longer is.
  bool take(const Nonce& challenge, fabric::Time now) {
    forgetOld(now);
    return open_.erase(challenge) > 0;
  }

 private:
  static constexpr fabric::Time kLifetime = std::chrono::seconds(30);
  static constexpr size_t kMostKept = size_t{2} * kMaxRanks;

  void forgetOld(fabric::Time now) {
    while (!issued_.empty() && (issued_.size() > kMostKept || now - issued_.front().first > kLifetime)) {
      open_.erase(issued_.front().second);
      issued_.pop_front();
    }
  }

  fabric::Entropy& entropy_;
  std::set<Nonce> open_;
  std::deque<std::pair<fabric::Time, Nonce>> issued_;  // oldest first
};

}  // namespace weft::coll
