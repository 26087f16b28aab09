// Little-endian encoding without padding. A struct lists its members once, for both directions:
//
//   static void fields(auto& self, auto& io) { io(self.first, self.second); }
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <type_traits>

#include "base/static_vector.h"

namespace weft::base {

static_assert(std::endian::native == std::endian::little, "scalars are copied to the wire as they are");

// Specialise this for a type that cannot list its own members.
template <class T>
struct Layout {
  static void fields(auto& self, auto& io) { T::fields(self, io); }
};

template <class T>
concept Scalar = std::is_integral_v<T> || std::is_enum_v<T>;

// A position in a buffer. After the first field that does not fit or is invalid, it stops moving and ok() is false.
template <class Byte>
class Cursor {
 public:
  explicit Cursor(std::span<Byte> bytes) : rest_(bytes) {}

  bool require(bool condition) { return ok_ = ok_ && condition; }
  [[nodiscard]] bool ok() const { return ok_; }
  [[nodiscard]] std::span<Byte> rest() const { return rest_; }

 protected:
  [[nodiscard]] bool holds(size_t bytes) { return require(bytes <= rest_.size()) && bytes > 0; }
  Byte* advance(size_t bytes) {
    Byte* start = rest_.data();
    rest_ = rest_.subspan(bytes);
    return start;
  }

 private:
  std::span<Byte> rest_;
  bool ok_ = true;
};

// Passes the fields of values to a Sink, which stores their bytes or only counts them.
template <class Sink>
class Encoder : public Sink {
 public:
  using Sink::Sink;

  template <class... T>
  void operator()(const T&... values) {
    (put(values), ...);
  }

 private:
  void put(const std::string& text) {
    this->require(text.size() <= UINT16_MAX);
    put(static_cast<uint16_t>(text.size()));
    this->raw(text.data(), text.size());
  }
  template <class T>
  void put(const T& value) {
    if constexpr (Scalar<T>) {
      this->raw(&value, sizeof value);
    } else {
      Layout<T>::fields(value, *this);
    }
  }
};

struct StoringSink : Cursor<std::byte> {
  using Cursor::Cursor;

  void raw(const void* source, size_t bytes) {
    if (holds(bytes)) std::memcpy(advance(bytes), source, bytes);
  }
};

struct CountingSink {
  static bool require(bool condition) { return condition; }
  void raw(const void* /*source*/, size_t bytes) { counted += bytes; }

  size_t counted = 0;
};

using Writer = Encoder<StoringSink>;

class Reader : public Cursor<const std::byte> {
 public:
  using Cursor::Cursor;

  template <class... T>
  void operator()(T&... values) {
    (get(values), ...);
  }
  void raw(void* target, size_t bytes) {
    if (holds(bytes)) std::memcpy(target, advance(bytes), bytes);
  }

  template <class T>
  [[gnu::flatten]] std::optional<T> read() {
    Reader local = *this;  // which the compiler can keep in registers
    T value{};
    local.get(value);
    *this = local;
    return ok() ? std::optional<T>(std::move(value)) : std::nullopt;
  }

 private:
  void get(bool& flag) {
    uint8_t byte = 0;
    get(byte);
    require(byte <= 1);
    flag = byte != 0;
  }
  void get(std::string& text) {
    uint16_t size = 0;
    get(size);
    if (!require(size <= rest().size())) return;
    text.resize(size);
    raw(text.data(), size);
  }
  template <class T>
  void get(T& value) {
    if constexpr (Scalar<T>) {
      raw(&value, sizeof value);
    } else {
      Layout<T>::fields(value, *this);
    }
  }
};

// For a message of fixed size, this compiles to a constant.
template <class... T>
[[gnu::flatten]] size_t encodedBytes(const T&... values) {
  Encoder<CountingSink> counter;
  counter(values...);
  return counter.counted;
}

// Returns how many bytes it wrote: none if they do not all fit.
template <class... T>
[[gnu::flatten]] size_t encodeInto(std::span<std::byte> space, const T&... values) {
  const size_t bytes = encodedBytes(values...);
  if (bytes > space.size()) return 0;
  Writer writer(space.first(bytes));  // the size is now known, so the compiler drops each field's bounds check
  writer(values...);
  return bytes - writer.rest().size();
}

// Reads one Message and hands it to `handle`. False if it is malformed, or if `handle` says so.
template <class Message, class Handle>
bool decodeInto(Reader& reader, const Handle& handle) {
  const std::optional<Message> message = reader.read<Message>();
  return message && handle(*message);
}

}  // namespace weft::base
