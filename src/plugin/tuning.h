// Corrects NCCL's plans for a network on which every message costs system calls, which its model does not know.
//
// Ranks that plan differently hang or compute nonsense. So the advice depends only on what NCCL gives all of them
// alike, and never on this host's workers, NICs or measurements.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "base/environment.h"

namespace weft::plugin {

enum class Schedule : uint8_t { TreeLl, TreeSimple, Ring };

// NCCL's own, in microseconds; they know the links' speed. Null where a setting rules the choice out.
struct Estimates {
  std::optional<float> treeLl;
  std::optional<float> treeSimple;
  std::optional<float> ringSimple;
};

// With several ranks on a node, channels also spread the work over them, so fewer are no sure gain.
constexpr bool canAdvise(size_t ranks, size_t nodes) { return ranks == nodes && ranks > 1; }

// For an all-reduce. Null leaves it to NCCL.
std::optional<Schedule> adviseSchedule(size_t bytes, const Estimates& estimates);

// The most channels for a call that passes this much to its neighbour at a time. Null leaves it to NCCL.
std::optional<int> adviseChannels(size_t bytesPerStep, bool onTree);

// For NCCL_MIN_NCHANNELS, since a tuner can only take channels away. Empty if the user has a say in them.
std::string_view leastChannels(const base::Environment& environment);

}  // namespace weft::plugin
