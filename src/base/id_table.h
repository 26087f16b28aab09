#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace weft::base {

// Hands out small integers, each to one holder at a time, in constant time.
class IndexPool {
 public:
  explicit IndexPool(uint32_t capacity) : capacity_(capacity) {}

  std::optional<uint32_t> take() {
    if (free_.empty()) {
      if (next_ == capacity_) return std::nullopt;
      if (free_.capacity() <= next_) free_.reserve(2 * size_t{next_} + 1);  // so that give() never allocates
      return next_++;
    }
    const uint32_t index = free_.back();
    free_.pop_back();
    return index;
  }
  void give(uint32_t index) { free_.push_back(index); }
  [[nodiscard]] size_t taken() const { return next_ - free_.size(); }
  [[nodiscard]] uint32_t capacity() const { return capacity_; }

 private:
  uint32_t capacity_;
  uint32_t next_ = 0;
  std::vector<uint32_t> free_;
};

// Gives objects ids that peers can send back. An id is a table index in its low bits and a salt in its high bits, so a
// lookup is one load, and a stale or forged id finds nothing.
template <class T>
class IdTable {
 public:
  static constexpr unsigned kIndexBits = 20;
  static constexpr uint32_t kCapacity = 1U << kIndexBits;

  // Reserves an id, never zero, for a later bind(). `salt` must differ from the salts of recently erased ids.
  std::optional<uint64_t> reserve(uint64_t salt) {
    const std::optional<uint32_t> index = indexes_.take();
    if (!index) return std::nullopt;
    if (*index >= slots_.size()) slots_.resize(*index + 1);
    slots_[*index].id = uint64_t{1} << 63 | salt << kIndexBits | *index;
    return slots_[*index].id;
  }
  void bind(uint64_t id, T& object) { slots_[indexOf(id)].object = &object; }
  void erase(uint64_t id) {
    slots_[indexOf(id)] = {};
    indexes_.give(indexOf(id));
  }

  [[nodiscard]] T* find(uint64_t id) const {
    const uint32_t index = indexOf(id);
    return index < slots_.size() && slots_[index].id == id ? slots_[index].object : nullptr;
  }
  [[nodiscard]] size_t size() const { return indexes_.taken(); }

  // `visit` may erase ids.
  template <class Visit>
  void forEach(Visit visit) const {
    for (const Slot& slot : slots_) {
      if (slot.object != nullptr) visit(*slot.object);
    }
  }

  static uint32_t indexOf(uint64_t id) { return static_cast<uint32_t>(id % kCapacity); }

 private:
  struct Slot {
    uint64_t id = 0;
    T* object = nullptr;
  };

  IndexPool indexes_{kCapacity};
  std::vector<Slot> slots_;
};

}  // namespace weft::base
