#pragma once

#include <chrono>
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "host/thread.h"

namespace weft::host {

// Runs a call that may never return, such as a read from a mount that has stalled, on a thread of its own. The call
// must own all that it uses, since it is left running if nobody waits for it.
template <class Value>
class BlockingCall {
 public:
  BlockingCall(const std::string& threadName, std::function<Result<Value>()> call) {
    const auto task = std::make_shared<std::packaged_task<Result<Value>()>>(std::move(call));
    result_ = task->get_future();
    started_ = thread_.start(threadName, [task] { (*task)(); });
  }
  BlockingCall(const BlockingCall&) = delete;
  BlockingCall& operator=(const BlockingCall&) = delete;
  ~BlockingCall() { thread_.detach(); }

  // Nothing if the call has not returned by then. The result can be taken only once.
  std::optional<Result<Value>> await(std::chrono::nanoseconds patience) {
    if (!started_) return failure(started_.error());
    if (result_.wait_for(patience) != std::future_status::ready) return std::nullopt;
    thread_.join();
    return result_.get();
  }

 private:
  std::future<Result<Value>> result_;
  Thread thread_;
  Result<void> started_;
};

}  // namespace weft::host
