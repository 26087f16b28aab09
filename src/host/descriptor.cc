#include "host/descriptor.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <mutex>
#include <vector>

namespace weft::host {
namespace {

// The descriptors to close in a child. Never destroyed, since a fork can come at any time.
class DescriptorTable {
 public:
  static DescriptorTable& instance() {
    static auto* const table = new DescriptorTable;
    return *table;
  }

  int open(const std::function<int()>& create) {
    const std::lock_guard lock(mutex_);
    const int number = create();
    if (number < 0) return number;
    const auto index = static_cast<size_t>(number);
    if (index >= owned_.size()) owned_.resize(index + 1);
    owned_[index] = true;
    return number;
  }

  void close(int number) {
    const std::lock_guard lock(mutex_);
    owned_[static_cast<size_t>(number)] = false;
    ::close(number);
  }

  void forget(int number) {
    const std::lock_guard lock(mutex_);
    owned_[static_cast<size_t>(number)] = false;
  }

 private:
  DescriptorTable() {
    pthread_atfork([] { instance().mutex_.lock(); }, [] { instance().mutex_.unlock(); },
                   [] { instance().closeAllInChild(); });
  }

  void closeAllInChild() {
    for (size_t number = 0; number < owned_.size(); ++number) {
      if (owned_[number]) ::close(static_cast<int>(number));
    }
    owned_.clear();
    knownForkDepth.fetch_add(1, std::memory_order_relaxed);
    mutex_.unlock();
  }

  std::mutex mutex_;
  std::vector<bool> owned_;
};

}  // namespace

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  if (this == &other) return *this;
  close();
  number_ = std::exchange(other.number_, -1);
  forkDepth_ = other.forkDepth_;
  return *this;
}

Descriptor Descriptor::open(const std::function<int()>& create) {
  Descriptor descriptor;
  descriptor.forkDepth_ = forkDepth();
  descriptor.number_ = DescriptorTable::instance().open(create);
  return descriptor;
}

int Descriptor::get() const { return forkDepth_ == forkDepth() ? number_ : -1; }

void Descriptor::close() {
  if (get() >= 0) DescriptorTable::instance().close(number_);
  number_ = -1;
}

void Descriptor::disown() {
  if (get() >= 0) DescriptorTable::instance().forget(number_);
  number_ = -1;
}

unsigned forkDepth() {
  DescriptorTable::instance();  // installs the fork handlers
  return knownForkDepth.load(std::memory_order_relaxed);
}

}  // namespace weft::host
