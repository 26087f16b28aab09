// One process of a test case, and its way to the others, which does not go through the plugin.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <type_traits>

#include "functional/harness/plugin.h"

namespace weft::functional {

// Carries short messages between ranks, in order. A send may wait until the one before it has been received.
class Mail {
 public:
  static constexpr size_t kMaxBytes = sizeof(Handle);

  Mail() = default;
  Mail(const Mail&) = delete;
  Mail& operator=(const Mail&) = delete;
  virtual ~Mail() = default;

  virtual void send(int to, std::span<const std::byte> message) = 0;
  virtual void receive(int from, std::span<std::byte> message) = 0;
};

class Rank {
 public:
  Rank(Mail& mail, int index, int count, int abi) : mail_(mail), index_(index), count_(count), abi_(abi) {}

  [[nodiscard]] int index() const { return index_; }
  [[nodiscard]] int count() const { return count_; }
  [[nodiscard]] int next() const { return (index_ + 1) % count_; }
  [[nodiscard]] int previous() const { return (index_ + count_ - 1) % count_; }
  [[nodiscard]] int abi() const { return abi_; }

  // Started at the first use, so that a case can prepare its network and its settings.
  Net& net() {
    if (!net_) net_ = startNet(abi_);
    return *net_;
  }
  void stopNet() { net_.reset(); }

  template <class T = char>
  void tell(int to, const T& value = {}) {
    static_assert(std::is_trivially_copyable_v<T> && sizeof(T) <= Mail::kMaxBytes);
    mail_.send(to, std::as_bytes(std::span(&value, 1)));
  }

  template <class T = char>
  T hear(int from) {
    T value{};
    mail_.receive(from, std::as_writable_bytes(std::span(&value, 1)));
    return value;
  }

  // Returns rank 0's value, once every rank has called.
  template <class T>
  T broadcast(const T& value) {
    if (index_ != 0) {
      tell(0);
      return hear<T>(0);
    }
    for (int other = 1; other < count_; ++other) hear(other);
    for (int other = 1; other < count_; ++other) tell(other, value);
    return value;
  }

  void barrier() { broadcast('\0'); }

 private:
  Mail& mail_;
  int index_;
  int count_;
  int abi_;
  std::unique_ptr<Net> net_;
};

}  // namespace weft::functional
