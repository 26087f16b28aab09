#include "host/background_thread.h"

#include <algorithm>
#include <chrono>

namespace weft::host {
namespace {

using std::chrono::microseconds;

constexpr microseconds kShortestPause{50};
constexpr microseconds kAttendedPause{2000};
constexpr microseconds kLongestPause{10000};

}  // namespace

Result<void> BackgroundThread::add(Progressable& served) {
  if (!thread_.running()) {
    if (auto started = thread_.start("weft-background", [this] { run(); }); !started) return started;
  }
  const std::lock_guard lock(servedMutex_);
  served_.push_back(&served);
  return {};
}

void BackgroundThread::stop() {
  {
    const std::lock_guard lock(stopMutex_);
    stopping_ = true;
  }
  stopSignal_.notify_one();
  thread_.join();
  stopping_ = false;
  served_.clear();
}

void BackgroundThread::run() {
  microseconds pause{0};
  for (;;) {
    switch (serveAll()) {
      case Activity::Moved:
        pause = microseconds::zero();
        break;
      case Activity::CallersArePolling:
        pause = kAttendedPause;
        break;
      case Activity::Idle:
        pause = std::clamp(2 * pause, kShortestPause, kLongestPause);
        break;
    }
    std::unique_lock lock(stopMutex_);
    if (pause > microseconds::zero()) stopSignal_.wait_for(lock, pause, [this] { return stopping_; });
    if (stopping_) return;
  }
}

Activity BackgroundThread::serveAll() {
  const std::lock_guard lock(servedMutex_);
  Activity overall = Activity::Idle;
  for (Progressable* served : served_) {
    barrier_.run([&] { overall = std::max(overall, served->progressInBackground()); });
  }
  return overall;
}

}  // namespace weft::host
