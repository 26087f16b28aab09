// The thread behind a WorkerDomain. It posts to and polls the real (inner) domain. The caller, which is whoever holds
// the device's lock, sends it commands through one ring and collects completions from another.
#pragma once

#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "base/backoff.h"
#include "base/fair_lock.h"
#include "fabric/fabric.h"
#include "fabric/pending_completions.h"
#include "host/caller_share.h"
#include "host/doorbell.h"
#include "host/numa.h"
#include "host/spsc_ring.h"
#include "host/system.h"
#include "host/thread.h"

namespace weft::host {

class Worker {
 public:
  struct PostQueue;

  struct Command {
    enum class Kind : uint8_t { Send, Receive, Write, WriteStaged, SendTagged, ReceiveTagged };

    Kind kind = Kind::Send;
    PostQueue* queue = nullptr;
    fabric::Operation* operation = nullptr;
    fabric::Buffer buffer;
    fabric::PeerAddr peer = 0;
    uint64_t tag = 0;
    fabric::WriteTarget target;
  };

  // The commands for one direction of an inner endpoint, posted in order. A Busy post blocks only its own queue.
  struct PostQueue {
    fabric::Endpoint* endpoint = nullptr;
    size_t submitted = 0;  // only the caller touches this

    alignas(kCacheLineBytes) std::atomic<size_t> dispatched{0};  // posted or cancelled

    // These two are under the worker's lock. Retries are paced because each one towards a dead address opens a socket.
    std::list<Command> waiting;  // taken from the ring but not yet posted
    base::Backoff retries{std::chrono::microseconds(10), std::chrono::milliseconds(8)};
  };

  struct Task {
    void (*run)(void* context, fabric::Domain& inner) noexcept = nullptr;
    void* context = nullptr;
  };

  Worker(std::unique_ptr<fabric::Domain> inner, std::shared_ptr<CallerShare> share, NumaPlacement placement);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  // Everything public is for the caller's thread.
  Result<void> prepare() { return doorbell_.open(inner_->wakeDescriptor()); }
  Result<void> start();
  void stop();

  fabric::PostResult submit(const Command& command);
  size_t collect(std::span<fabric::Completion> completions);
  // Runs tasks in order under the worker's lock: at once if that is free, and otherwise when it is next taken.
  void runSoon(const Task& task);

  // The worker's lock, which guards the inner domain. Taking it does not wake the thread. The calls below need it. It
  // is taken after the device's lock, and the worker's thread never takes that one.
  [[nodiscard]] std::unique_lock<base::FairLock> lock();
  [[nodiscard]] fabric::Domain& inner() const { return *inner_; }
  // Completes with ECANCELED the commands of a queue that are not posted yet: all, or only those for one peer.
  void cancel(PostQueue& queue, std::optional<fabric::PeerAddr> peer);
  // Polls the inner domain until it is empty, and keeps the completions for collect(), beyond the ring's capacity.
  void drainInner();
  void checkWrites(const fabric::WriteLocator* locator) { locator_ = locator; }

 private:
  static constexpr size_t kCommands = 1024;
  static constexpr size_t kCompletions = 2048;
  static constexpr size_t kTasks = 256;

  void runTasks();
  void setBorrowed(bool borrowed);
  void stepAsCaller();
  void wake();
  void run();
  void sleepWhileBorrowed();
  bool step(fabric::Time now);
  bool tryPost(const Command& command);
  void defer(const Command& command) noexcept;
  bool retry(PostQueue& queue, fabric::Time now);
  bool pollInner();
  void check(fabric::Completion& completion) const;
  void sleepIfIdle(unsigned& refusals);
  void spillCompletions();

  SpscRing<Command, kCommands> commands_;
  SpscRing<fabric::Completion, kCompletions> completions_;
  SpscRing<Task, kTasks> tasks_;

  // Written by the caller, or seldom.
  alignas(kCacheLineBytes) fabric::PendingCompletions spilled_;  // completions that are older than any in the ring
  std::shared_ptr<CallerShare> share_;
  size_t index_;
  uint64_t activeUntil_ = 0;  // see CallerShare
  NumaPlacement placement_;
  std::unique_ptr<fabric::Domain> inner_;
  Thread thread_;

  // The thread reads these at each step.
  alignas(kCacheLineBytes) std::atomic<bool> stopped_{false};
  std::atomic<bool> borrowed_{false};  // the caller takes the steps, and the thread sleeps
  std::atomic<uint32_t> wakeUps_{0};
  std::atomic<bool> outOfMemory_{false};  // a command or a completion may be lost; collect() throws
  Doorbell doorbell_;

  // Under the lock, which the thread takes for each step.
  alignas(kCacheLineBytes) base::FairLock mutex_;
  std::vector<PostQueue*> blockedQueues_;  // those with waiting commands
  const fabric::WriteLocator* locator_ = nullptr;
  SystemClock clock_;
};

}  // namespace weft::host
