#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <new>
#include <span>
#include <utility>

namespace weft::base {

// Up to N objects, held inline. Unlike an array, it costs nothing for the places that stay empty.
template <class T, size_t N>
class InPlace {
 public:
  InPlace() = default;
  InPlace(const InPlace&) = delete;
  InPlace& operator=(const InPlace&) = delete;
  ~InPlace() { std::destroy_n(span().data(), size_); }

  // The caller keeps within N.
  template <class... Args>
  T& add(Args&&... arguments) {
    T* added = new (&storage_[size_ * sizeof(T)]) T{std::forward<Args>(arguments)...};
    ++size_;
    return *added;
  }
  [[nodiscard]] std::span<T> span() { return {reinterpret_cast<T*>(storage_.data()), size_}; }

 private:
  size_t size_ = 0;
  alignas(T) std::array<std::byte, N * sizeof(T)> storage_;
};

}  // namespace weft::base
