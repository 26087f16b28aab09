// Adds to words in a GPU's memory, in order, with an engine that can only read and write them.
//
// All of a process's signals for one GPU come here, which makes each add atomic among all senders. A word that nobody
// resets is read once, and then its value is kept. Any other is read anew in each round, after its adds have arrived.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <span>

#include "base/static_vector.h"
#include "rma/ticket_queue.h"
#include "rma/wire.h"

namespace weft::rma {

class SignalAdder {
 public:
  static constexpr size_t kMostInARound = 128;
  static constexpr size_t kPinnedBytes = kMostInARound * kSignalBytes;

  struct Add {
    std::byte* word = nullptr;
    uint64_t amount = 0;
    bool isNeverReset = false;
  };

  SignalAdder(TicketQueue& queue, std::span<std::byte> pinned) : queue_(queue), pinned_(pinned) {}

  // Returns its number, from 1. The word changes after all that is in the queue now.
  uint64_t add(const Add& add);
  // It allocates nothing, so that a group can always be closed.
  void progress();
  // Whether the store for that add is in the queue.
  [[nodiscard]] bool hasQueued(uint64_t number) const { return number + waiting_.size() <= added_; }
  [[nodiscard]] bool isIdle() const { return waiting_.empty(); }
  // For memory that may be freed. Call it only while idle.
  void forget(std::span<std::byte> memory);

 private:
  struct Word {
    uint64_t value = 0;
    bool isKnown = false;  // or is being read
    size_t waitingAdds = 0;
  };
  using Words = std::map<std::byte*, Word>;

  struct WaitingAdd {
    Words::iterator word;
    uint64_t amount;
    bool isNeverReset;
  };

  void beginRound();
  void finishRound();

  TicketQueue& queue_;
  std::span<std::byte> pinned_;  // the words that are being read
  std::deque<WaitingAdd> waiting_;
  uint64_t added_ = 0;
  Words words_;

  size_t inRound_ = 0;  // the first of `waiting_`
  base::StaticVector<WaitingAdd, kMostInARound> reads_;
  Ticket readsDone_ = 0;
};

}  // namespace weft::rma
