#include "host/system.h"

#include <sys/random.h>

#include <cerrno>
#include <ctime>
#include <system_error>

#include "host/descriptor.h"

namespace weft::host {
namespace {

fabric::Time readClock(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace

fabric::Time SystemClock::now() { return readClock(CLOCK_MONOTONIC); }
fabric::Time SystemClock::roughNow() { return readClock(CLOCK_MONOTONIC_COARSE); }

uint64_t SystemEntropy::next() {
  if (left_ == 0 || forkDepth_ != forkDepth()) refill();
  return numbers_[--left_];
}

// Keys and nonces depend on this, so there is no weaker source to fall back to.
void SystemEntropy::refill() {
  while (getrandom(numbers_.data(), sizeof numbers_, 0) < 0) {
    if (errno != EINTR) throw std::system_error(errno, std::generic_category(), "getrandom");
  }
  left_ = numbers_.size();
  forkDepth_ = forkDepth();
}

}  // namespace weft::host
