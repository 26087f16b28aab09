#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <new>
#include <utility>
#include <vector>

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size)
#define ASAN_UNPOISON_MEMORY_REGION(address, size)
#endif

namespace weft::base {

// A free list. It grows to the most objects that were ever alive at once, and after that never allocates.
// Objects still alive when the pool dies lose their memory without being destroyed.
template <class T>
class Pool {
 public:
  template <class... Args>
  T& make(Args&&... arguments) {
    if (free_.empty()) grow();
    void* storage = free_.back();
    ASAN_UNPOISON_MEMORY_REGION(storage, sizeof(T));
    T* object = new (storage) T(std::forward<Args>(arguments)...);
    free_.pop_back();
    return *object;
  }

  void destroy(T& object) {
    object.~T();
    retire(&object);
  }

  [[nodiscard]] size_t alive() const { return chunks_.size() * kChunkObjects - free_.size(); }

 private:
  static constexpr size_t kChunkObjects = 32;
  struct Storage {
    alignas(T) std::array<std::byte, sizeof(T)> bytes;
  };
  using Chunk = std::array<Storage, kChunkObjects>;

  void grow() {
    // Room for every object, so that destroy cannot throw.
    const size_t total = (chunks_.size() + 1) * kChunkObjects;
    if (free_.capacity() < total) free_.reserve(2 * total);
    for (Storage& storage : *chunks_.emplace_back(std::make_unique<Chunk>())) retire(&storage);
  }

  void retire(void* storage) {
    ASAN_POISON_MEMORY_REGION(storage, sizeof(T));
    free_.push_back(storage);
  }

  std::vector<std::unique_ptr<Chunk>> chunks_;
  std::vector<void*> free_;
};

}  // namespace weft::base
