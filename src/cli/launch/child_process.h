// Children that run a function of this program. None outlives its parent. Start them before any thread.
#pragma once

#include <sys/types.h>

#include <functional>
#include <utility>

#include "weft/status.h"

namespace weft::cli {

// Like fork, for a child that is killed when its parent ends.
Result<pid_t> forkDependent();

// Kills the child when it is destroyed.
class ChildProcess {
 public:
  // If `body` fails, the child prints the error.
  static Result<ChildProcess> start(const std::function<Result<void>()>& body);

  ChildProcess(ChildProcess&& other) noexcept : pid_(std::exchange(other.pid_, 0)) {}
  ChildProcess& operator=(ChildProcess&& other) noexcept {
    std::swap(pid_, other.pid_);
    return *this;
  }
  ~ChildProcess();

 private:
  explicit ChildProcess(pid_t pid) : pid_(pid) {}

  pid_t pid_;
};

}  // namespace weft::cli
