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
    if (firstFree_ == nullptr) grow();
    Storage& storage = *firstFree_;
    ASAN_UNPOISON_MEMORY_REGION(&storage, sizeof(T));
    T* object = new (&storage) T(std::forward<Args>(arguments)...);
    firstFree_ = storage.nextFree;
    return *object;
  }

  void destroy(T& object) {
    object.~T();
    retire(*reinterpret_cast<Storage*>(&object));
  }

  // Walks the free list.
  [[nodiscard]] size_t alive() const {
    size_t count = chunks_.size() * kChunkObjects;
    for (const Storage* storage = firstFree_; storage != nullptr; storage = storage->nextFree) --count;
    return count;
  }

 private:
  static constexpr size_t kChunkObjects = 32;
  struct Storage {
    alignas(T) std::array<std::byte, sizeof(T)> bytes;
    Storage* nextFree;
  };
  using Chunk = std::array<Storage, kChunkObjects>;

  [[gnu::cold, gnu::noinline]] void grow() {
    for (Storage& storage : *chunks_.emplace_back(std::make_unique<Chunk>())) retire(storage);
  }

  void retire(Storage& storage) {
    ASAN_POISON_MEMORY_REGION(&storage, sizeof(T));
    storage.nextFree = std::exchange(firstFree_, &storage);
  }

  std::vector<std::unique_ptr<Chunk>> chunks_;
  Storage* firstFree_ = nullptr;
};

}  // namespace weft::base
