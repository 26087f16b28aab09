// Everything about one run of one-sided operations that is decided before it starts.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sim/scenario.h"

namespace weft::sim::one_sided {

enum class Placement : uint8_t { Host, Staged, Direct };

// Every group registers the same memory as this window, as NCCL's do. Its size follows from what lies in it.
struct WindowPlan {
  std::vector<Placement> placements;  // by rank
  Time notBefore{};
  bool signalsAreNeverReset = false;
  bool awaitsSignals = true;  // before it is deregistered
};

// Each of its signals adds a bit of its own. Once a round of them has shown, the kernel resets the word, and only then
// are the next ones sent.
struct WordPlan {
  static constexpr size_t kMostInARound = 64;

  uint32_t rank = 0;
  size_t window = 0;
  size_t signalsInARound = kMostInARound;
};

struct TransferPlan {
  enum class Kind : uint8_t {
    Put,
    PutTwice,  // the same bytes to the same place, as a benchmark does
    Get,
    GetAndFlush,
  };

  Kind kind = Kind::Put;
  size_t group = 0;
  uint32_t caller = 0;
  uint32_t other = 0;
  size_t bytes = 0;
  size_t parts = 1;  // calls, for bytes that are neighbours at both ends
  size_t callersWindow = 0;
  size_t othersWindow = 0;
  std::optional<size_t> word{};  // for the signal of a put's last call
  Time notBefore{};

  [[nodiscard]] bool isGet() const { return kind >= Kind::Get; }
};

struct RankPlan {
  Time start{};
  size_t inFlight = 64;
  bool callsProgress = true;            // else its tests and the background thread must do
  bool opensContexts = true;            // else it uses each group's first, as GIN v11 does
  bool exits = false;                   // its process ends right after its groups
  Time engineDelay = 10us;              // at most, for one operation of its copy engine
  std::optional<size_t> engineFailsAt;  // that operation
  std::optional<size_t> abortsAt;       // once it has made this many calls
  Time abortsAfter{};                   // its first error; until then it goes on with the other ranks
};

struct Plan {
  Scenario scenario;  // with a host for each rank
  size_t groups = 1;
  size_t bodyBytes = 4096;
  Time timeout{};  // of the collective calls; without one, a wait that nothing ends shows as a hang
  std::vector<RankPlan> ranks;
  std::vector<WindowPlan> windows;  // the first awaits its signals
  std::vector<WordPlan> words;
  std::vector<TransferPlan> transfers;  // each rank makes its own in this order
};

Plan drawPlan(uint64_t seed);
// Adds a last signal from each rank to each in every group, by which a rank knows that it may leave, and gives the
// hosts the memory for it all.
Plan complete(Plan plan);
std::string describe(const Plan& plan);

}  // namespace weft::sim::one_sided
