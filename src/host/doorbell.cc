#include "host/doorbell.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <array>
#include <cerrno>

#include "base/text.h"

namespace weft::host {

// Both descriptors are edge-triggered. So the eventfd needs no reset, and input that the sleeper cannot consume, such
// as a connection that it has no descriptor to accept, does not keep it awake.
Result<void> Doorbell::open(int input) {
  const auto watch = [this](int descriptor) {
    epoll_event event{EPOLLIN | EPOLLET, {}};
    return epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &event) == 0;
  };
  epoll_ = Descriptor::open([] { return epoll_create1(EPOLL_CLOEXEC); });
  if (epoll_) bell_ = Descriptor::open([] { return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); });
  if (bell_ && watch(bell_.get()) && (input < 0 || watch(input))) return {};
  return failure(Status::SystemError, "cannot set up a worker thread: " + base::explainErrno(errno));
}

void Doorbell::sleep(std::optional<std::chrono::nanoseconds> limit) {
  const int milliseconds = limit ? static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(*limit).count()) : -1;
  std::array<epoll_event, 2> events;
  epoll_wait(epoll_.get(), events.data(), static_cast<int>(events.size()), milliseconds);
  stayAwake();
}

void Doorbell::wake() { eventfd_write(bell_.get(), 1); }

}  // namespace weft::host
