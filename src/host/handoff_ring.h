#pragma once

#include <array>
#include <atomic>
#include <cstddef>

namespace weft::host {

inline constexpr size_t kCacheLineBytes = 128;  // some CPUs have lines this long, and others fetch them in pairs

// A bounded queue from one thread to another, without locks. Either role may pass to another thread under a lock.
template <class T, size_t Capacity>
class HandoffRing {
 public:
  // For the producer. The consumer may already have made more.
  size_t room() {
    const size_t tail = tail_.load(std::memory_order_relaxed);
    if (tail - knownHead_ > Capacity / 2) knownHead_ = head_.load(std::memory_order_acquire);
    return Capacity - (tail - knownHead_);
  }

  // For the producer, which has seen room. With empty(), it is sequentially consistent, so that a consumer that
  // announces sleep and then finds the ring empty will be seen asleep by whoever pushes next.
  void push(const T& item) {
    const size_t tail = tail_.load(std::memory_order_relaxed);
    items_[tail % Capacity] = item;
    tail_.store(tail + 1);
  }

  [[nodiscard]] bool empty() const { return head_.load(std::memory_order_relaxed) == tail_.load(); }

  // For the consumer: passes up to `limit` items to `take`, oldest first, and returns how many.
  template <class Take>
  size_t consume(size_t limit, Take take) {
    const size_t first = head_.load(std::memory_order_relaxed);
    const size_t tail = tail_.load(std::memory_order_acquire);
    size_t count = 0;
    for (; count < limit && first + count != tail; ++count) {
      take(items_[(first + count) % Capacity]);
      head_.store(first + count + 1, std::memory_order_release);
    }
    return count;
  }

 private:
  static_assert((Capacity & (Capacity - 1)) == 0, "indexes must wrap cleanly");

  alignas(kCacheLineBytes) std::atomic<size_t> head_{0};
  alignas(kCacheLineBytes) std::atomic<size_t> tail_{0};
  size_t knownHead_ = 0;
  alignas(kCacheLineBytes) std::array<T, Capacity> items_{};
};

}  // namespace weft::host
