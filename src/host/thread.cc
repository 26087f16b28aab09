#include "host/thread.h"

#include <pthread.h>

#include <system_error>
#include <utility>

#include "base/log.h"
#include "base/signals_blocked.h"
#include "base/try.h"
#include "host/descriptor.h"

namespace weft::host {

Result<void> Thread::start(const std::string& name, std::function<void()> body) {
  constexpr size_t kLongestName = 15;
  join();
  try {
    const base::SignalsBlocked blocked;
    thread_ = std::make_unique<std::thread>(std::move(body));
  } catch (const std::system_error& error) {
    return fail(Status::SystemError,
                "cannot start thread {}: {} (see `ulimit -u` and the cgroup's "
                "pids.max)",
                name, error.code().message());
  }
  forkDepth_ = forkDepth();
  pthread_setname_np(thread_->native_handle(), name.substr(0, kLongestName).c_str());
  return {};
}

void Thread::join() {
  if (!thread_) return;
  if (forkDepth_ == forkDepth()) {
    thread_->join();
    thread_.reset();
  } else {
    [[maybe_unused]] const std::thread* parents =
        thread_.release();  // in a forked child it can be neither joined nor destroyed
  }
}

void Thread::detach() {
  if (thread_ && forkDepth_ == forkDepth()) std::exchange(thread_, nullptr)->detach();
}

void ExceptionBarrier::report(const char* cause) noexcept {
  if (reported_) return;
  try {
    base::warn("a background thread carries on after an internal error: {}", cause);
    reported_ = true;
  } catch (const std::bad_alloc&) {
    reported_ = false;  // there may be memory for the message next time
  }
}

}  // namespace weft::host
