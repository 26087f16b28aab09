#include "sim/world.h"

#include <algorithm>
#include <cstdio>

namespace weft::sim {

void World::after(Time delay, Action action) {
  events_.push_back({now_ + delay, scheduled_++, std::move(action)});
  std::push_heap(events_.begin(), events_.end());
}

bool World::runUntil(const std::function<bool()>& done, Time limit) {
  const Time deadline = now_ + limit;
  while (failure_.empty() && !done()) {
    if (events_.empty() || events_.front().due > deadline) {
      now_ = deadline;
      return false;
    }
    std::pop_heap(events_.begin(), events_.end());
    const Event event = std::move(events_.back());
    events_.pop_back();
    now_ = event.due;
    event.action();
  }
  return failure_.empty();
}

void World::runFor(Time span) {
  runUntil([] { return false; }, span);
}

void World::countMarksIn(MarkCounts& counts) const {
  for (size_t mark = 0; mark < counts.size(); ++mark) counts[mark] += marks_[mark];
}

void World::print(const std::string& line) const {
  if (tracing_) std::printf("%12.6f %s\n", std::chrono::duration<double>(now_).count(), line.c_str());
}

void World::fail(std::string message) {
  failure_ = std::move(message);
  print("FAILED: " + failure_);
}

}  // namespace weft::sim
