// The traffic between two ranks. Each figure takes two passes: an untimed one that warms up and checks every byte, and
// a timed one that checks the samples of every message and, once the clock has stopped, every byte of the last ones.
//
// A pass lasts for a time, not for a count. The leader, which sends first, watches the clock
// and ends it with empty messages.
#pragma once

#include "cli/bench/bench.h"
#include "cli/bench/pattern.h"
#include "cli/net/connection.h"

namespace weft::cli {

// One end of a pair. Both ends make the same calls, and one of them gets the result.
class Pair {
 public:
  using Figure = std::optional<double>;

  static size_t memoryNeeded(size_t largestMessage, PassOptions options);

  // The seed picks the contents of the messages. It is the same at both ends, and new for every Pair.
  Pair(Connection& connection, Bytes memory, PassOptions options, bool leads, uint64_t seed);

  // Half of the median round trip, in microseconds.
  Result<Figure> latency(size_t bytes);
  // From leader to follower, in Gbit/s.
  Result<Figure> bandwidth(size_t bytes);

 private:
  using Role = Result<Figure> (Pair::*)();

  struct Pass {
    size_t bytes = 0;
    Coverage coverage = Coverage::Whole;
    Seconds duration{};
    uint64_t background = 0;  // the pattern between the samples; message n has this number plus n + 1
  };

  Result<Figure> measure(Role role, size_t bytes);
  Result<Figure> ping();
  Result<Figure> pong();
  Result<Figure> sendStream();
  Result<Figure> receiveStream();

  Result<void> awaitFollower();
  Result<void> finishEmptyReceive();
  Result<Stopwatch> releaseLeader();

  [[nodiscard]] Bytes slot(uint64_t index) const;
  void writeBackground(size_t slots) const;
  void write(Bytes message, uint64_t sequence) const;
  [[nodiscard]] Result<void> check(Bytes buffer, size_t arrived, uint64_t sequence) const;
  [[nodiscard]] Result<void> checkBackground(size_t firstSlot, size_t slots) const;

  Connection& connection_;
  Bytes memory_;
  PassOptions options_;
  bool leads_;
  Pass pass_;
};

}  // namespace weft::cli
