// Child processes that run a function of this program. None outlives its parent. Start them before any thread.
#pragma once

#include <array>
#include <functional>
#include <memory>

#include "cli/launch/message_socket.h"
#include "weft/status.h"

namespace weft::cli {

// Like fork, for a child that is killed when its parent ends.
Result<pid_t> forkDependent();

// A fork closes every host::Descriptor in the child, so the ends are plain numbers until adopt() is called after it.
using SocketPair = std::array<int, 2>;
Result<SocketPair> makeSocketPair(int type);
host::Descriptor adopt(int descriptor);

// Kills the child when it is destroyed.
class ChildProcess {
 public:
  // `body` gets the other end of `socket`. If it fails, the child prints the error.
  static Result<std::unique_ptr<ChildProcess>> start(const std::function<Result<void>(MessageSocket&)>& body);

  ChildProcess(pid_t pid, host::Descriptor end) : socket(std::move(end)), pid_(pid) {}
  ~ChildProcess();

  MessageSocket socket;

 private:
  pid_t pid_;
};

}  // namespace weft::cli
