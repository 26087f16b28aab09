#pragma once

#include <atomic>
#include <cstdint>

namespace weft::base {

// Tells the background thread whether callers are making progress themselves, without its taking their lock.
class Attendance {
 public:
  // Under the callers' lock.
  void notePoll() { polls_.store(polls_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed); }

  // Since it was last asked. A caller who polls only now and then gets help.
  bool wasAttended() {
    constexpr uint32_t kPollsThatAttend = 8;
    const uint32_t polls = polls_.load(std::memory_order_relaxed);
    return polls - pollsWhenAsked_.exchange(polls, std::memory_order_relaxed) >= kPollsThatAttend;
  }

 private:
  std::atomic<uint32_t> polls_{0};
  std::atomic<uint32_t> pollsWhenAsked_{0};
};

}  // namespace weft::base
