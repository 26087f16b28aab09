#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "base/text.h"
#include "sim/marks.h"
#include "sim/random.h"

namespace weft::sim {

using namespace std::chrono_literals;
using Action = std::function<void()>;

// The event loop in virtual time, with the run's random numbers, its trace and its first failed check. Time stands
// still inside an action.
class World {
 public:
  World(uint64_t seed, bool tracing) : random_(seed), tracing_(tracing) {}

  [[nodiscard]] Time now() const { return now_; }
  Random& random() { return random_; }

  void after(Time delay, Action action);
  // Runs actions until `done` holds, which it returns, or a check fails, or `limit` has passed.
  bool runUntil(const std::function<bool()>& done, Time limit);
  void runFor(Time span);

  // Adds a step to the trace and its hash.
  template <class... Numbers>
  void record(fmt::format_string<Numbers...> pattern, Numbers... numbers) {
    mix(static_cast<uint64_t>(now_.count()) + fmt::string_view(pattern).size());
    (mix(static_cast<uint64_t>(numbers)), ...);
    if (tracing_) print(base::formatErased(pattern, fmt::make_format_args(numbers...)));
  }
  [[nodiscard]] bool tracing() const { return tracing_; }
  void print(const std::string& line) const;
  [[nodiscard]] uint64_t traceHash() const { return hash_; }

  // Only the first failure is kept: the rest follow from it.
  template <class... Args>
  bool check(bool holds, fmt::format_string<Args...> message, Args&&... arguments) {
    if (!holds && failure_.empty()) fail(base::format(message, std::forward<Args>(arguments)...));
    return holds;
  }
  [[nodiscard]] const std::string& failure() const { return failure_; }

  void mark(Mark mark) { marks_[static_cast<size_t>(mark)] = 1; }
  [[nodiscard]] bool reached(Mark mark) const { return marks_[static_cast<size_t>(mark)] != 0; }
  // Adds one for each situation that this run has reached.
  void countMarksIn(MarkCounts& counts) const;

 private:
  struct Event {
    Time due;
    uint64_t order;
    Action action;

    bool operator<(const Event& other) const { return due != other.due ? due > other.due : order > other.order; }
  };

  void mix(uint64_t value) { hash_ = Random(hash_ ^ value).next(); }
  void fail(std::string message);

  Random random_;
  bool tracing_;
  Time now_{};
  uint64_t scheduled_ = 0;
  std::vector<Event> events_;  // a heap, soonest on top
  uint64_t hash_ = 0;
  std::string failure_;
  MarkCounts marks_{};
};

}  // namespace weft::sim
