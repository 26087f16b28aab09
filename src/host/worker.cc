#include "host/worker.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace weft::host {
namespace {

using fabric::Completion;
using fabric::PostResult;
using fabric::Time;

// How long the thread keeps polling after its last work. Waking it costs the next message tens of microseconds.
constexpr Time kSpinTime = std::chrono::microseconds(500);
// Each retry towards a dead address opens a socket.
constexpr Time kShortestRetryPause = std::chrono::microseconds(10);
constexpr Time kLongestRetryPause = std::chrono::milliseconds(8);
// The longest sleep while there is work that nothing will announce.
constexpr Time kNap = std::chrono::milliseconds(2);
constexpr size_t kBatch = 64;

PostResult post(fabric::Endpoint& port, const Worker::Command& command) {
  using Kind = Worker::Command::Kind;
  switch (command.kind) {
    case Kind::Send:
      return port.send(command.route, command.buffer, *command.operation);
    case Kind::Receive:
      return port.receive(command.buffer, *command.operation);
    case Kind::Write:
      return port.write(command.route, command.buffer, command.target, *command.operation);
    case Kind::SendTagged:
      return port.sendTagged(command.route, command.buffer, command.tag, *command.operation);
    case Kind::ReceiveTagged:
      return port.receiveTagged(command.buffer, command.tag, *command.operation);
  }
  return PostResult::Failed;
}

}  // namespace

Worker::Worker(std::unique_ptr<fabric::Domain> inner, std::string name, NumaHome home)
    : name_(std::move(name)), home_(std::move(home)), inner_(std::move(inner)) {}

Result<void> Worker::start() {
  if (stopped_ || thread_.running()) return {};
  return thread_.start(name_, [this] {
    runOn(home_.cpus);
    const PreferredNode preferred(home_.node);
    run();
  });
}

void Worker::stop() {
  stopped_ = true;
  doorbell_.ring();
  thread_.join();
}

PostResult Worker::submit(const Command& command) {
  Line& line = *command.line;
  if (commands_.room() == 0 || line.submitted - line.dispatched.load(std::memory_order_relaxed) >= kCommands) {
    return PostResult::Busy;
  }
  ++line.submitted;
  commands_.push(command);
  doorbell_.ring();
  return PostResult::Pending;
}

size_t Worker::collect(std::span<Completion> completions) {
  if (stopped_.load(std::memory_order_relaxed)) {
    const auto held = lock();  // the thread may still be in its last step
    step(clock_.now());
    drainInner();
  }
  if (outOfMemory_.load(std::memory_order_relaxed) && outOfMemory_.exchange(false)) throw std::bad_alloc();
  size_t filled = spilled_.empty() ? 0 : spilled_.take(completions);
  completions_.consume(completions.size() - filled, [&](const Completion& next) { completions[filled++] = next; });
  return filled;
}

void Worker::cancel(Line& line, std::optional<fabric::PeerAddr> route) {
  spillCompletions();
  commands_.consume(kCommands, [this](const Command& command) { hold(command); });
  line.waiting.remove_if([&](const Command& command) {
    if (route && command.route != *route) return false;
    const Completion cancelled{command.operation, 0, ECANCELED};
    spilled_.add({&cancelled, 1});
    line.dispatched.fetch_add(1, std::memory_order_relaxed);
    return true;
  });
  if (line.waiting.empty()) std::erase(heldLines_, &line);
}

void Worker::drainInner() try {
  spillCompletions();
  std::array<Completion, kBatch> batch;
  for (size_t count = kBatch; count == kBatch;) {
    count = inner_->poll(batch);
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
  Time lastWork = clock_.now();
  unsigned refusals = 0;
  while (!stopped_.load(std::memory_order_relaxed)) {
    bool worked = false;
    barrier.run([&] {
      const auto held = lock();
      worked = step(clock_.now());
    });
    if (worked) {
      lastWork = clock_.now();
    } else if (clock_.now() - lastWork < kSpinTime) {
      sched_yield();
    } else {
      barrier.run([&] { rest(refusals); });
    }
  }
}

// Returns whether anything moved.
bool Worker::step(Time now) {
  const size_t taken = commands_.consume(kBatch, [this](const Command& command) {
    if (!command.line->waiting.empty() || !tryPost(command)) hold(command);
  });
  bool moved = taken > 0;
  for (Line* line : heldLines_) moved |= retry(*line, now);
  std::erase_if(heldLines_, [](const Line* line) { return line->waiting.empty(); });
  return pollInner() || moved;
}

bool Worker::tryPost(const Command& command) try {
  if (completions_.room() == 0) return false;
  const PostResult posting = post(*command.line->port, command);
  if (posting == PostResult::Busy) return false;
  command.line->dispatched.fetch_add(1, std::memory_order_relaxed);
  if (posting != PostResult::Pending)
    completions_.push({command.operation, 0, posting == PostResult::Failed ? EIO : 0});
  return true;
} catch (const std::bad_alloc&) {
  outOfMemory_ = true;
  return false;
}

void Worker::hold(const Command& command) noexcept try {
  Line& line = *command.line;
  if (line.waiting.empty()) {
    heldLines_.push_back(&line);
    line.pause = line.retryAt = Time::zero();
  }
  line.waiting.push_back(command);
} catch (const std::bad_alloc&) {
  outOfMemory_ = true;
}

bool Worker::retry(Line& line, Time now) {
  if (now < line.retryAt) return false;
  bool posted = false;
  for (; !line.waiting.empty() && tryPost(line.waiting.front()); line.waiting.pop_front()) posted = true;
  line.pause = posted ? kShortestRetryPause : std::clamp(2 * line.pause, kShortestRetryPause, kLongestRetryPause);
  line.retryAt = now + line.pause;
  return posted;
}

bool Worker::pollInner() try {
  std::array<Completion, kBatch> batch;
  const size_t count = inner_->poll(std::span(batch).first(std::min(kBatch, completions_.room())));
  for (const Completion& completion : std::span(batch).first(count)) completions_.push(completion);
  return count > 0;
} catch (const std::bad_alloc&) {
  outOfMemory_ = true;
  return false;
}

// Sleeps, unless there is work after all. A long transfer is work that yields no completion, but so is input that can
// never be cleared; so after some refusals the thread naps, and new input still wakes it at once.
void Worker::rest(unsigned& refusals) {
  constexpr unsigned kRefusalsBeforeNap = 16;
  std::optional<Time> limit;
  {
    const auto held = lock();
    const bool quiet = inner_->prepareToSleep();
    if (!quiet && ++refusals < kRefusalsBeforeNap) return;
    if (!quiet || completions_.room() == 0 || inner_->wakeDescriptor() < 0) limit = kNap;
    for (const Line* line : heldLines_) {
      const Time due = std::max(line->retryAt - clock_.now(), Time::zero());
      limit = std::min(due, limit.value_or(due));
    }
    // Still under the lock, or cancel() could move a command from the ring to a line unseen.
    doorbell_.announceSleep();
    if (!commands_.empty() || stopped_) return doorbell_.stayAwake();
  }
  refusals = 0;
  doorbell_.sleep(limit);
}

}  // namespace weft::host
