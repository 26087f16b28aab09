#include "host/worker.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "base/text.h"

namespace weft::host {
namespace {

using fabric::Completion;
using fabric::PostResult;
using fabric::Time;

// A step can copy much and finish nothing, and then only its length shows that it worked.
constexpr Time kLongestIdleStep = std::chrono::microseconds(5);
// How long the thread keeps polling after a post or a completion. Waking it costs the next message tens of
// microseconds.
constexpr Time kSpinTime = std::chrono::microseconds(500);
// A thread whose spinning has ended in sleep so many times in a row sleeps at once, until work comes sooner again.
constexpr unsigned kMostLongWaits = 2;
// The longest sleep while there may be work for which no wake-up will come.
constexpr Time kShortSleep = std::chrono::milliseconds(2);
constexpr size_t kBatch = 64;

PostResult post(fabric::Endpoint& endpoint, const Worker::Command& command) {
  using Kind = Worker::Command::Kind;
  switch (command.kind) {
    case Kind::Send:
      return endpoint.send(command.peer, command.buffer, *command.operation);
    case Kind::Receive:
      return endpoint.receive(command.buffer, *command.operation);
    case Kind::Write:
      return endpoint.write(command.peer, command.buffer, command.target, *command.operation);
    case Kind::WriteStaged:
      return endpoint.writeStaged(command.peer, command.buffer, command.target, *command.operation);
    case Kind::SendTagged:
      return endpoint.sendTagged(command.peer, command.buffer, command.tag, *command.operation);
    case Kind::ReceiveTagged:
      return endpoint.receiveTagged(command.buffer, command.tag, *command.operation);
  }
  return PostResult::Failed;
}

}  // namespace

Worker::Worker(std::unique_ptr<fabric::Domain> inner, std::shared_ptr<CallerShare> share, NumaPlacement placement)
    : share_(std::move(share)),
      index_(share_->addWorker()),
      placement_(std::move(placement)),
      inner_(std::move(inner)) {}

Worker::~Worker() {
  stop();
  runTasks();
}

Result<void> Worker::start() {
  if (stopped_ || thread_.running()) return {};
  return thread_.start(base::format("weft-worker-{}", index_), [this] {
    runOn(placement_.cpus);
    const PreferredNode preferred(placement_.node);
    run();
  });
}

void Worker::stop() {
  stopped_ = true;
  wake();
  thread_.join();
}

PostResult Worker::submit(const Command& command) {
  PostQueue& queue = *command.queue;
  if (commands_.room() == 0 || queue.submitted - queue.dispatched.load(std::memory_order_relaxed) >= kCommands) {
    return PostResult::Busy;
  }
  ++queue.submitted;
  commands_.push(command);
  activeUntil_ = share_->noteTraffic();
  if (command.kind == Command::Kind::Write || command.kind == Command::Kind::WriteStaged) share_->noteWritePosted();
  if (share_->includes(index_, activeUntil_)) {
    setBorrowed(true);
  } else {
    doorbell_.ring();
  }
  return PostResult::Pending;
}

size_t Worker::collect(std::span<Completion> completions) {
  if (stopped_.load(std::memory_order_relaxed)) {
    const auto held = lock();  // the thread may still be in its last step
    step(clock_.now());
    drainInner();
  } else if (share_->isActive() || borrowed_.load(std::memory_order_relaxed)) {
    stepAsCaller();
  }
  if (outOfMemory_.load(std::memory_order_relaxed) && outOfMemory_.exchange(false)) throw std::bad_alloc();
  size_t filled = spilled_.empty() ? 0 : spilled_.take(completions);
  completions_.consume(completions.size() - filled, [&](const Completion& next) { completions[filled++] = next; });
  for (const Completion& completion : completions.first(filled)) {
    activeUntil_ = share_->noteTraffic();
    if (completion.operation != nullptr) share_->noteWriteEnded();
  }
  return filled;
}

std::unique_lock<base::FairLock> Worker::lock() {
  std::unique_lock held(mutex_);
  runTasks();
  return held;
}

void Worker::runSoon(const Task& task) {
  std::unique_lock held(mutex_, std::try_to_lock);
  if (!held && tasks_.room() > 0) {
    tasks_.push(task);
    return doorbell_.ring();
  }
  if (!held) held.lock();
  runTasks();
  task.run(task.context, *inner_);
}

void Worker::runTasks() {
  tasks_.consume(kTasks, [this](const Task& task) { task.run(task.context, *inner_); });
}

void Worker::stepAsCaller() {
  if (index_ == 0) share_->notePoll(clock_.now());
  setBorrowed(share_->includes(index_, activeUntil_));
  if (!borrowed_.load(std::memory_order_relaxed)) return;
  // The thread may still be in a step.
  const std::unique_lock held(mutex_, std::try_to_lock);
  if (!held) return;
  runTasks();
  step(clock_.now());
}

void Worker::setBorrowed(bool borrowed) {
  if (borrowed_.load(std::memory_order_relaxed) == borrowed) return;
  borrowed_ = borrowed;
  if (!borrowed) wake();  // there may be work left that no input will announce
}

// The thread may be asleep in either way.
void Worker::wake() {
  ++wakeUps_;
  wakeUps_.notify_one();
  doorbell_.ring();
}

// Input must not wake it now, so this does not use the doorbell.
void Worker::sleepWhileBorrowed() {
  const uint32_t seen = wakeUps_;
  if (borrowed_ && !stopped_) wakeUps_.wait(seen);
}

void Worker::cancel(PostQueue& queue, std::optional<fabric::PeerAddr> peer) {
  spillCompletions();
  commands_.consume(kCommands, [this](const Command& command) { defer(command); });
  queue.waiting.remove_if([&](const Command& command) {
    if (peer && command.peer != *peer) return false;
    const Completion cancelled{command.operation, 0, ECANCELED};
    spilled_.add({&cancelled, 1});
    queue.dispatched.fetch_add(1, std::memory_order_relaxed);
    return true;
  });
  if (queue.waiting.empty()) std::erase(blockedQueues_, &queue);
}

void Worker::drainInner() try {
  spillCompletions();
  std::array<Completion, kBatch> batch;
  for (size_t count = kBatch; count == kBatch;) {
    count = inner_->poll(batch);
    for (Completion& completion : std::span(batch).first(count)) check(completion);
    spilled_.add(std::span(batch).first(count));
  }
} catch (const std::bad_alloc&) {
  outOfMemory_ = true;
}

void Worker::spillCompletions() {
  completions_.consume(kCompletions, [this](const Completion& completion) { spilled_.add({&completion, 1}); });
}

void Worker::run() {
  ExceptionBarrier barrier;
  Time movedAt = clock_.now();
  unsigned longWaits = 0;
  unsigned refusals = 0;
  while (!stopped_) {
    if (borrowed_.load(std::memory_order_relaxed)) {
      sleepWhileBorrowed();
      continue;
    }
    const Time began = clock_.now();
    bool moved = false;
    barrier.run([&] {
      const auto held = lock();
      moved = step(began);
    });
    const Time ended = clock_.now();
    if (moved || ended - began > kLongestIdleStep) share_->noteWork(ended - began);
    if (moved) {
      longWaits = began - std::exchange(movedAt, ended) > kSpinTime ? longWaits + 1 : 0;
    } else if (longWaits < kMostLongWaits && ended - movedAt < kSpinTime && !share_->linkIsTheLimit()) {
      sched_yield();
    } else {
      barrier.run([&] { sleepIfIdle(refusals); });
    }
  }
}

// Returns whether anything moved.
bool Worker::step(Time now) {
  const size_t taken = commands_.consume(kBatch, [this](const Command& command) {
    if (!command.queue->waiting.empty() || !tryPost(command)) defer(command);
  });
  bool moved = taken > 0;
  for (PostQueue* queue : blockedQueues_) moved |= retry(*queue, now);
  std::erase_if(blockedQueues_, [](const PostQueue* queue) { return queue->waiting.empty(); });
  return pollInner() || moved;
}

bool Worker::tryPost(const Command& command) try {
  if (completions_.room() == 0) return false;
  const PostResult result = post(*command.queue->endpoint, command);
  if (result == PostResult::Busy) return false;
  command.queue->dispatched.fetch_add(1, std::memory_order_relaxed);
  if (result != PostResult::Pending) completions_.push({command.operation, 0, result == PostResult::Failed ? EIO : 0});
  return true;
} catch (const std::bad_alloc&) {
  outOfMemory_ = true;
  return false;
}

void Worker::defer(const Command& command) noexcept try {
  PostQueue& queue = *command.queue;
  if (queue.waiting.empty()) {
    blockedQueues_.push_back(&queue);
    queue.retries.reset();
  }
  queue.waiting.push_back(command);
} catch (const std::bad_alloc&) {
  outOfMemory_ = true;
}

bool Worker::retry(PostQueue& queue, Time now) {
  if (!queue.retries.due(now)) return false;
  bool posted = false;
  for (; !queue.waiting.empty() && tryPost(queue.waiting.front()); queue.waiting.pop_front()) posted = true;
  if (posted) queue.retries.reset();
  queue.retries.noteFailure(now);
  return posted;
}

bool Worker::pollInner() try {
  std::array<Completion, kBatch> batch;
  const size_t count = inner_->poll(std::span(batch).first(std::min(kBatch, completions_.room())));
  for (Completion& completion : std::span(batch).first(count)) {
    check(completion);
    completions_.push(completion);
  }
  return count > 0;
} catch (const std::bad_alloc&) {
  outOfMemory_ = true;
  return false;
}

void Worker::check(Completion& completion) const {
  if (locator_ == nullptr || completion.operation != nullptr || completion.error != 0) return;
  completion.isChecked = locator_->check(completion);
}

// Sleeps until the doorbell rings or the inner domain has input. The domain may refuse (prepareToSleep): rightly during
// a long transfer that has no completion yet, but for ever if it has input that it cannot consume. So after some
// refusals the thread sleeps anyway, for a short time; new input still wakes it at once.
void Worker::sleepIfIdle(unsigned& refusals) {
  constexpr unsigned kMostRefusals = 16;
  std::optional<Time> limit;
  {
    const auto held = lock();
    const bool quiet = inner_->prepareToSleep();
    if (!quiet && ++refusals < kMostRefusals) return;
    if (!quiet || completions_.room() == 0 || inner_->wakeDescriptor() < 0) limit = kShortSleep;
    for (const PostQueue* queue : blockedQueues_) {
      const Time due = std::max(queue->retries.nextTry() - clock_.now(), Time::zero());
      limit = std::min(due, limit.value_or(due));
    }
    // Under the lock, or cancel() could move a command from the ring to a PostQueue after we looked at the queues and
    // before we look at the ring, and we would sleep on it.
    doorbell_.announceSleep();
    if (!commands_.empty() || !tasks_.empty() || stopped_) return doorbell_.stayAwake();
  }
  refusals = 0;
  doorbell_.sleep(limit);
}

}  // namespace weft::host
