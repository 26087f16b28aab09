#pragma once

#include <array>
#include <atomic>
#include <cstddef>

namespace weft::host {

inline constexpr size_t kCacheLineBytes = 128;  // some CPUs have lines this long, and others fetch them in pairs

// A lock-free single-producer, single-consumer queue. Either role may pass to another thread under a lock.
template <class T, size_t Capacity>
class SpscRing {
 public:
  // For the producer: a lower bound on the free slots.
  size_t room() {
    const size_t tail = tail_.load(std::memory_order_relaxed);
    if (tail - knownHead_ > Capacity / 2) knownHead_ = head_.load(std::memory_order_acquire);
    return Capacity - (tail - knownHead_);
  }

  // For the producer, after room() was nonzero. push() and empty() are sequentially consistent, which prevents a lost
  // wake-up: if the consumer announces sleep and then finds the ring empty, the next producer sees the announcement.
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
  size_t knownHead_ = 0;  // the producer's cached copy of head_
  alignas(kCacheLineBytes) std::array<T, Capacity> items_{};
};

}  // namespace weft::host
