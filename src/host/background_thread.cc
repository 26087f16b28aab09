#include "host/background_thread.h"

#include <algorithm>
#include <chrono>

#include "base/backoff.h"
#include "base/try.h"

namespace weft::host {
namespace {

using namespace std::chrono_literals;
using Time = base::Backoff::Time;

constexpr Time kShortestIdlePause = 50us;
constexpr Time kLongestIdlePause = 10ms;
constexpr Time kPauseWhileCallersPoll = 2ms;

}  // namespace

Result<void> BackgroundThread::add(Progressable& client) {
  if (!thread_.running()) WEFT_TRY(thread_.start("weft-background", [this] { run(); }));
  const std::lock_guard lock(clientsMutex_);
  clients_.push_back(&client);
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
  clients_.clear();
}

void BackgroundThread::run() {
  Time pause{0};
  for (;;) {
    switch (progressAll()) {
      case Activity::Moved:
        pause = Time::zero();
        break;
      case Activity::CallersArePolling:
        pause = kPauseWhileCallersPoll;
        break;
      case Activity::Idle:
        pause = std::max(kShortestIdlePause, base::Backoff::doubled(pause, 1, kLongestIdlePause));
        break;
    }
    std::unique_lock lock(stopMutex_);
    if (pause > Time::zero()) stopSignal_.wait_for(lock, pause, [this] { return stopping_; });
    if (stopping_) return;
  }
}

Activity BackgroundThread::progressAll() {
  const std::lock_guard lock(clientsMutex_);
  Activity overall = Activity::Idle;
  for (Progressable* client : clients_) {
    barrier_.run([&] { overall = std::max(overall, client->progressInBackground()); });
  }
  return overall;
}

}  // namespace weft::host
