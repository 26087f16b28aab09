// Corrects NCCL's plan for an all-reduce where every message costs system calls, which its model does not know.
//
// Ranks that plan differently hang or compute nonsense. So the advice depends only on what NCCL gives all of them
// alike, and never on this host's workers, NICs or measurements.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

namespace weft::plugin {

enum class Schedule : uint8_t { TreeLl, TreeSimple, Ring };

// NCCL's own, in microseconds; they know the links' speed. Null where a setting rules the choice out.
struct Estimates {
  std::optional<float> treeLl;
  std::optional<float> treeSimple;
  std::optional<float> ringSimple;
};

struct Advice {
  std::optional<Schedule> schedule;  // null leaves it to NCCL
  bool oneChannel = false;

  bool operator==(const Advice&) const = default;
};

// With several ranks on a node, channels also spread the work over them, so fewer are no sure gain.
constexpr bool canAdvise(size_t ranks, size_t nodes) { return ranks == nodes && ranks > 1; }

// For a call that NCCL would run as `planned`.
Advice adviseAllReduce(size_t ranks, size_t bytes, Schedule planned, const Estimates& estimates);

}  // namespace weft::plugin
