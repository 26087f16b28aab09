// How long a closing comm waits for its peer to confirm what was reported as sent.
//
// NCCL makes the same calls to destroy a communicator as to abort it. A destroy must wait out an outage, or the peer
// loses data; an abort must not wait. The only sign of an abort is that it cancels requests, perhaps on other comms.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

#include "weft/transport.h"

namespace weft::base {

// How often requests have been cancelled, on any comm of the process. Thread-safe.
class Cancellations {
 public:
  void note() { count_.fetch_add(1, std::memory_order_relaxed); }
  [[nodiscard]] uint64_t count() const { return count_.load(std::memory_order_relaxed); }

 private:
  std::atomic<uint64_t> count_{0};
};

// Even an abort waits this long for delivery, which is ample on a working network. Also the time after which a request
// that nobody tests counts as abandoned by its caller.
inline constexpr std::chrono::milliseconds kDeliveryGrace{500};

// When a comm last reported a request as done, and the process's count of cancellations at that time.
struct LastReport {
  std::chrono::nanoseconds at{};
  uint64_t cancellations = 0;

  [[nodiscard]] bool abortedSince(const Cancellations& now) const { return now.count() != cancellations; }

  // Whether to go on waiting for data that the peer has not confirmed. A timeout of zero means never.
  [[nodiscard]] Delivery judge(std::chrono::nanoseconds now, std::chrono::nanoseconds timeout,
                               const Cancellations& current) const {
    if (now - at < kDeliveryGrace) return Delivery::UnderWay;
    const bool timedOut = timeout.count() != 0 && now - at >= timeout;
    return timedOut || abortedSince(current) ? Delivery::Done : Delivery::Stalled;
  }
};

}  // namespace weft::base
