// The traffic between two ranks. Each figure takes two passes: an untimed one that warms up and checks every byte, and
// a timed one that checks the stamps of every message and, once the clock has stopped, every byte of the last ones.
//
// A pass lasts for a time, not for a count. The leader watches the clock and ends it with empty messages.
#pragma once

#include <cstdint>
#include <optional>

#include "cli/bench/options.h"
#include "cli/bench/pattern.h"
#include "cli/net/connection.h"
#include "weft/status.h"

namespace weft::cli {

// One side of a pair. Both sides make the same calls; the figure comes out on one of them.
class Pair {
 public:
  using Figure = std::optional<double>;

  static size_t memoryNeeded(size_t largestMessage, Pace pace);

  // The seed picks the contents of the messages. It is the same on both sides, and new for every Pair.
  Pair(Connection& connection, Bytes memory, Pace pace, bool leads, uint64_t seed);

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
    uint64_t background = 0;  // the number of the pattern between the stamps; messages count on from it
  };

  Result<Figure> measure(Role role, size_t bytes);
  Result<Figure> ping();
  Result<Figure> pong();
  Result<Figure> sendStream();
  Result<Figure> receiveStream();

  Result<void> awaitFollower();
  Result<Stopwatch> releaseLeader();

  [[nodiscard]] Bytes slot(uint64_t index) const;
  void writeBackground(size_t slots) const;
  void write(Bytes message, uint64_t sequence) const;
  [[nodiscard]] Result<void> check(Bytes buffer, size_t arrived, uint64_t sequence) const;
  [[nodiscard]] Result<void> checkBackground(size_t firstSlot, size_t slots) const;

  Connection& connection_;
  Bytes memory_;
  Pace pace_;
  bool leads_;
  Pass pass_;
};

}  // namespace weft::cli
