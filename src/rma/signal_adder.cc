#include "rma/signal_adder.h"

#include <algorithm>
#include <cstring>

namespace weft::rma {

uint64_t SignalAdder::add(const Add& add) {
  waiting_.push_back(add);
  return ++added_;
}

void SignalAdder::progress() {
  while (!waiting_.empty()) {
    if (inRound_ == 0) beginRound();
    if (!reads_.empty() && !queue_.hasPassed(readsDone_)) return;
    finishRound();
  }
}

void SignalAdder::beginRound() {
  for (; inRound_ < std::min(waiting_.size(), kMostInARound); ++inRound_) {
    const Add& add = waiting_[inRound_];
    if (!values_.try_emplace(add.word).second) continue;
    queue_->copyOut(pinned_.subspan(reads_.size() * kSignalBytes, kSignalBytes), add.word);
    reads_.push(add);
    readsDone_ = queue_.ticket();
  }
}

void SignalAdder::finishRound() {
  for (size_t read = 0; read < reads_.size(); ++read) {
    std::memcpy(&values_.at(reads_[read].word), &pinned_[read * kSignalBytes], kSignalBytes);
  }
  for (; inRound_ > 0; --inRound_) {
    const Add add = waiting_.front();
    waiting_.pop_front();
    const uint64_t sum = values_.at(add.word) += add.amount;
    // Only adds that follow one another share a store, so that no signal shows before an earlier one.
    if (inRound_ == 1 || waiting_.front().word != add.word) queue_->store(add.word, sum);
  }
  for (const Add& read : reads_) {
    if (!read.isNeverReset) values_.erase(read.word);
  }
  reads_.clear();
}

void SignalAdder::forget(std::span<std::byte> memory) {
  values_.erase(values_.lower_bound(memory.data()), values_.lower_bound(memory.data() + memory.size()));
}

}  // namespace weft::rma
