// What the tuner does: it keeps communicators that cross hosts off protocols that do not suit the provider, and on tcp
// it corrects NCCL's plans, whose model does not know that every message costs system calls.
//
// Ranks that plan differently hang or compute nonsense. So the advice depends only on what NCCL gives all of them
// alike and on what they compare when they connect, never on this host's workers, NICs or measurements.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/environment.h"
#include "fabric/fabric.h"
#include "plugin/nccl_proto.h"

namespace weft::plugin {

struct TunerPlan {
  bool isChosen = false;          // NCCL has no other tuner, and has not been told to do without
  LowLatencyProtocols protocols;  // those that stay on
  float costOfTheOthers = -1;     // what keeps NCCL from choosing those
  bool advisesSchedule = false;
  int mostChannels = 0;  // that it may advise; zero leaves channels to NCCL
};

TunerPlan planTuner(const base::Environment& environment, const fabric::Traits& traits, bool splitsDevices,
                    bool hasDefaultTuner);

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

}  // namespace weft::plugin
