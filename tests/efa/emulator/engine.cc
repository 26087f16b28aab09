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

void Engine::run() {
  pthread_setname_np(pthread_self(), "efa-emulator");
  for (;;) {
    while (sem_trywait(&wakeUps_) == 0) continue;
    const Seconds now = monotonicTime();
    if (const Seconds next = serveQueues(now); next > now) sleepUntil(next);
  }
}

Seconds Engine::serveQueues(Seconds now) {
  const FabricLock lock;
  Seconds next = kNever;
  std::list<SendQueue*> served;  // these go last next time, so that all get their share of a slow link
  for (auto place = queues_.begin(); place != queues_.end();) {
    const auto queue = place++;
    const Seconds due = (*queue)->serve(now);
    next = std::min(next, due);
    if ((*queue)->isPolled) next = std::min(next, now + std::clamp(now - lastMove_, kShortestNap, kLongestNap));
    if (due > now) continue;
    lastMove_ = now;
    served.splice(served.end(), queues_, queue);
  }
  queues_.splice(queues_.end(), served);
  return next;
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
