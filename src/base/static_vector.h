#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>

#include "base/assert.h"

namespace weft::base {

// A vector of up to N elements, held inline. Unlike std::array, it does not construct the unused elements.
// On the wire: a one-byte count, then the elements.
template <class T, size_t N>
class StaticVector {
 public:
  StaticVector() = default;
  StaticVector(const StaticVector& other) { *this = other; }
  StaticVector& operator=(const StaticVector& other) {
    if (this == &other) return *this;
    clear();
    for (const T& element : other) push(element);
    return *this;
  }
  ~StaticVector() { clear(); }

  template <class... Args>
  T& push(Args&&... arguments) {
    WEFT_ASSERT(size_ < N, "a StaticVector stays within its capacity");
    T* added = new (&storage_[size_ * sizeof(T)]) T{std::forward<Args>(arguments)...};
    ++size_;
    return *added;
  }
  void clear() { std::destroy_n(begin(), std::exchange(size_, 0)); }

  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] T* begin() { return reinterpret_cast<T*>(storage_.data()); }
  [[nodiscard]] T* end() { return begin() + size_; }
  [[nodiscard]] const T* begin() const { return reinterpret_cast<const T*>(storage_.data()); }
  [[nodiscard]] const T* end() const { return begin() + size_; }
  [[nodiscard]] const T& operator[](size_t index) const { return begin()[index]; }

  template <class Self>
  static void fields(Self& self, auto& io) {
    static_assert(N <= UINT8_MAX);
    auto count = static_cast<uint8_t>(self.size_);
    io(count);
    if (!io.require(count <= N)) return;
    if constexpr (!std::is_const_v<Self>) {
      for (self.clear(); self.size_ < count;) self.push();
    }
    for (auto& element : self) io(element);
  }

 private:
  size_t size_ = 0;
  alignas(T) std::array<std::byte, N * sizeof(T)> storage_;
};

}  // namespace weft::base
