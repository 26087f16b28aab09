// The traffic between two ranks. A measurement takes two passes: an untimed one that warms up and checks every byte,
// and a timed one that checks only the markers (see pattern.h) and, after the clock stops, all of the last messages.
// On a GPU, the bytes are copied back to be checked, and the timed pass has no markers.
//
// A pass lasts for a time, not for a count. The leader, which sends first, ends it with empty messages.
#pragma once

#include <cstdint>
#include <optional>

#include "cli/bench/bench.h"
#include "cli/bench/pattern.h"
#include "cli/net/connection.h"

namespace weft::cli {

// One end of a pair. Both ends make the same calls, and one of them gets the result.
class Pair {
 public:
  using Measurement = std::optional<double>;

  static size_t memoryNeeded(size_t largestMessage, PassOptions options);

  // The seed picks the contents of the messages. It is the same at both ends, and new for every Pair.
  Pair(Connection& connection, const Memory& memory, PassOptions options, bool leads, uint64_t seed);

  // Half of the median round trip, in microseconds.
  Result<Measurement> latency(size_t bytes);
  // From leader to follower, in Gbit/s.
  Result<Measurement> bandwidth(size_t bytes);
  // Whether that is why one of the two has failed.
  [[nodiscard]] bool foundWrongData() const { return foundWrongData_; }

 private:
  using Role = Result<Measurement> (Pair::*)();

  struct Pass {
    size_t bytes = 0;
    Coverage coverage = Coverage::Whole;
    Seconds duration{};
    uint64_t background = 0;  // the pattern between the markers; message n has this number plus n + 1
  };

  Result<Measurement> measure(Role role, size_t bytes);
  Result<Measurement> ping();
  Result<Measurement> pong();
  Result<Measurement> sendStream();
  Result<Measurement> receiveStream();

  Result<void> awaitFollower();
  Result<void> finishEmptyReceive();
  Result<Stopwatch> releaseLeader();

  [[nodiscard]] Bytes slot(uint64_t index) const;
  [[nodiscard]] bool touchesMessages() const { return pass_.coverage == Coverage::Whole || options_.marks; }
  [[nodiscard]] Result<void> writeBackground(size_t slots) const;
  [[nodiscard]] Result<void> write(Bytes message, uint64_t sequence) const;
  [[nodiscard]] Result<void> checkSize(size_t arrived, size_t sent);
  [[nodiscard]] Result<void> check(Bytes buffer, size_t arrived, uint64_t sequence);
  [[nodiscard]] Result<void> checkBackground(size_t firstSlot, size_t slots);

  Connection& connection_;
  const Memory& memory_;
  PassOptions options_;
  bool leads_;
  Pass pass_;
  bool foundWrongData_ = false;
};

}  // namespace weft::cli
