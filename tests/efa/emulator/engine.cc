#include "efa/emulator/engine.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <csignal>
#include <thread>

namespace weft::efa {
namespace {

// Doorbells that wake nobody are polled, ever less often while nothing moves.
constexpr Seconds kShortestNap = 50e-6;
constexpr Seconds kLongestNap = 4e-3;
constexpr Seconds kLongestTurn = 1e-3;

Seconds monotonicTime() {
  return std::chrono::duration<Seconds>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace

Engine& Engine::instance() {
  static Engine& engine = *new Engine;
  return engine;
}

Engine::Engine() {
  sem_init(&wakeUps_, 0, 0);
  sigset_t all;
  sigset_t callers;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &callers);
  std::thread([this] { run(); }).detach();
  pthread_sigmask(SIG_SETMASK, &callers, nullptr);
}

void Engine::add(SendQueue& queue) {
  const std::lock_guard guard(mutex_);
  queues_.push_back(&queue);
}

void Engine::remove(SendQueue& queue) {
  const std::lock_guard guard(mutex_);
  queues_.remove(&queue);
}

void Engine::run() {
  pthread_setname_np(pthread_self(), "efa-emulator");
  for (;;) {
    while (sem_trywait(&wakeUps_) == 0) continue;
    const Seconds now = monotonicTime();
    if (const Seconds next = serveQueues(now); next > now) sleepUntil(next);
  }
}

// On a busy host each wait for the lock can cost a time slice. So it is taken only for work, and then for much of it.
Seconds Engine::serveQueues(Seconds now) {
  const std::lock_guard guard(mutex_);
  if (std::ranges::any_of(queues_, [&](const SendQueue* queue) { return queue->dueAt() <= now; })) {
    const FabricLock lock;
    const Seconds start = monotonicTime();
    for (now = start; now - start < kLongestTurn && serveEachOnce(now); now = monotonicTime()) lastMove_ = now;
  }
  Seconds next = kNever;
  for (const SendQueue* queue : queues_) {
    next = std::min(next, queue->dueAt());
    if (queue->isPolled) next = std::min(next, now + std::clamp(now - lastMove_, kShortestNap, kLongestNap));
  }
  return next;
}

// Those that moved something go last next time, so that all get their share of a slow link.
bool Engine::serveEachOnce(Seconds now) {
  std::list<SendQueue*> served;
  for (auto place = queues_.begin(); place != queues_.end();) {
    const auto queue = place++;
    if ((*queue)->serve(now)) served.splice(served.end(), queues_, queue);
  }
  const bool moved = !served.empty();
  queues_.splice(queues_.end(), served);
  return moved;
}

void Engine::sleepUntil(Seconds time) {
  if (time == kNever) {
    sem_wait(&wakeUps_);
    return;
  }
  Seconds whole = 0;
  const Seconds fraction = std::modf(time, &whole);
  const timespec deadline{static_cast<time_t>(whole), static_cast<long>(fraction * 1e9)};
  sem_clockwait(&wakeUps_, CLOCK_MONOTONIC, &deadline);
}

}  // namespace weft::efa
