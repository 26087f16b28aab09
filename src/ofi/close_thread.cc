#include "ofi/close_thread.h"

#include <unistd.h>

#include <chrono>
#include <exception>
#include <utility>

#include "base/signals_blocked.h"

namespace weft::ofi {
namespace {

std::atomic<int> closesUnderWay = 0;

// libfabric's own destructor runs later than this one, and frees what a close still uses.
struct CloseAwaiter {
  ~CloseAwaiter() {
    while (process == getpid() && closesUnderWay > 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }

  pid_t process = getpid();  // a forked child has none of the threads
};

}  // namespace

CloseThread::CloseThread(Fid<fid_ep> endpoint) noexcept : endpoint_(std::move(endpoint)) {
  static const CloseAwaiter atExit;
  ++closesUnderWay;
  try {
    const base::SignalsBlocked blocked;
    thread_ = std::thread([this] { run(); });
  } catch (const std::exception&) {
    run();
  }
}

void CloseThread::run() {
  endpoint_.reset();
  --closesUnderWay;
  isDone_.store(true, std::memory_order_release);
}

void CloseThread::join() noexcept {
  if (thread_.joinable()) thread_.join();
}

}  // namespace weft::ofi
