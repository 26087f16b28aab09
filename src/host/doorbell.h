#pragma once

#include <atomic>
#include <chrono>
#include <optional>

#include "host/descriptor.h"
#include "weft/status.h"

namespace weft::host {

// Lets one thread sleep until another rings, or until a descriptor has new input.
class Doorbell {
 public:
  // `input` may be -1.
  Result<void> open(int input);

  // The sleeper calls announceSleep(), checks for work once more, and then calls sleep() or stayAwake().
  void announceSleep() { asleep_.store(true); }
  void stayAwake() { asleep_.store(false); }
  void sleep(std::optional<std::chrono::nanoseconds> limit);

  // Call after queueing work for the sleeper. Costs a system call only if it is asleep.
  void ring() {
    if (asleep_.load() && asleep_.exchange(false)) wake();
  }

 private:
  void wake();

  std::atomic<bool> asleep_{false};
  Descriptor bell_;
  Descriptor epoll_;
};

}  // namespace weft::host
