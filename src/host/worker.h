// The thread behind a WorkerDomain, and the two rings through which its caller talks to it.
#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/fair_lock.h"
#include "fabric/fabric.h"
#include "fabric/pending_completions.h"
#include "host/doorbell.h"
#include "host/handoff_ring.h"
#include "host/numa.h"
#include "host/system.h"
#include "host/thread.h"

namespace weft::host {

class Worker {
 public:
  struct Line;

  struct Command {
    enum class Kind : uint8_t { Send, Receive, Write, SendTagged, ReceiveTagged };

    Kind kind = Kind::Send;
    Line* line = nullptr;
    fabric::Operation* operation = nullptr;
    fabric::Buffer buffer;
    fabric::PeerAddr route = 0;
    uint64_t tag = 0;
    fabric::WriteTarget target;
  };

  // Commands for one inner port that are posted in order. One that is Busy holds up only its own line.
  struct Line {
    fabric::Endpoint* port = nullptr;
    size_t submitted = 0;  // the caller's

    alignas(kCacheLineBytes) std::atomic<size_t> dispatched{0};
    std::list<Command> waiting;  // this and what follows are under the lock
    fabric::Time pause{0};
    fabric::Time retryAt{0};
  };

  Worker(std::unique_ptr<fabric::Domain> inner, std::string name, NumaHome home);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() { stop(); }

  // Everything public is for the caller's thread.
  Result<void> prepare() { return doorbell_.open(inner_->wakeDescriptor()); }
  Result<void> start();
  void stop();

  fabric::PostResult submit(const Command& command);
  size_t collect(std::span<fabric::Completion> completions);

  // Keeps the thread away from the inner domain, without waking it. The calls below need it.
  [[nodiscard]] std::unique_lock<base::FairLock> lock() { return std::unique_lock(mutex_); }
  [[nodiscard]] fabric::Domain& inner() const { return *inner_; }
  // Completes, with an error, the commands of a line that are not posted yet: all, or those for one route.
  void cancel(Line& line, std::optional<fabric::PeerAddr> route);
  // Makes all that the inner domain has queued ready for collect(), however much that is.
  void drainInner();

 private:
  static constexpr size_t kCommands = 1024;
  static constexpr size_t kCompletions = 2048;

  void run();
  bool step(fabric::Time now);
  bool tryPost(const Command& command);
  void hold(const Command& command) noexcept;
  bool retry(Line& line, fabric::Time now);
  bool pollInner();
  void rest(unsigned& refusals);
  void spillCompletions();

  HandoffRing<Command, kCommands> commands_;
  HandoffRing<fabric::Completion, kCompletions> completions_;

  // Written by the caller, or seldom.
  alignas(kCacheLineBytes) fabric::PendingCompletions spilled_;  // older than anything in the ring
  std::string name_;
  NumaHome home_;
  std::unique_ptr<fabric::Domain> inner_;
  Thread thread_;
  std::atomic<bool> stopped_{false};
  std::atomic<bool> outOfMemory_{false};  // a command or a completion may be lost; collect() throws
  Doorbell doorbell_;

  // Under the lock, which the thread takes for each step.
  alignas(kCacheLineBytes) base::FairLock mutex_;
  std::vector<Line*> heldLines_;  // those with waiting commands
  SystemClock clock_;
};

}  // namespace weft::host
