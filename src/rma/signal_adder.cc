#include "rma/signal_adder.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace weft::rma {

uint64_t SignalAdder::add(const Add& add) {
  const Words::iterator word = words_.try_emplace(add.word).first;
  waiting_.push_back({word, add.amount, add.isNeverReset});
  ++word->second.waitingAdds;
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
    const WaitingAdd& add = waiting_[inRound_];
    if (std::exchange(add.word->second.isKnown, true)) continue;
    queue_->copyOut(pinned_.subspan(reads_.size() * kSignalBytes, kSignalBytes), add.word->first);
    reads_.push(add);
    readsDone_ = queue_.ticket();
  }
}

void SignalAdder::finishRound() {
  for (size_t read = 0; read < reads_.size(); ++read) {
    std::memcpy(&reads_[read].word->second.value, &pinned_[read * kSignalBytes], kSignalBytes);
  }
  for (; inRound_ > 0; --inRound_) {
    const WaitingAdd add = waiting_.front();
    waiting_.pop_front();
    auto& [address, word] = *add.word;
    word.value += add.amount;
    --word.waitingAdds;
    // Only adds that follow one another share a store, so that no signal shows before an earlier one.
    if (inRound_ == 1 || waiting_.front().word != add.word) queue_->store(address, word.value);
  }
  for (const WaitingAdd& read : reads_) {
    if (read.isNeverReset) continue;
    read.word->second.isKnown = false;
    if (read.word->second.waitingAdds == 0) words_.erase(read.word);
  }
  reads_.clear();
}

void SignalAdder::forget(std::span<std::byte> memory) {
  words_.erase(words_.lower_bound(memory.data()), words_.lower_bound(memory.data() + memory.size()));
}

}  // namespace weft::rma
