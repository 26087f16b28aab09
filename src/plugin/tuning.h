// What the tuner does: it keeps communicators that cross hosts off protocols that do not suit the provider, and on tcp
// it corrects NCCL's plans, whose model does not know that every message costs system calls. On every
// provider it keeps CollNet to the calls that it speeds up, since NCCL takes it for a switch that always wins.
//
// Ranks that choose different algorithms hang or compute wrong results. So the advice depends only on inputs that are
// the same on all ranks (NCCL's arguments, and settings that peers compare when they connect, and what a CollNet group
// has agreed on), never on this host's workers, NICs or measurements.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "base/environment.h"
#include "fabric/fabric.h"
#include "plugin/nccl_proto.h"

namespace weft::plugin {

struct TunerPlan {
  bool isChosen = false;          // NCCL has no other tuner, and has not been told to do without
  LowLatencyProtocols protocols;  // the protocols that stay on
  float disabledCost = -1;        // the cost that rules the other protocols out
  bool advisesSchedule = false;
  int mostChannels = 0;  // the most channels that the tuner may advise; zero leaves channels to NCCL
  // How many aggregators CollNet has; zero for embedded reducers. Null leaves the choice of CollNet to NCCL.
  std::optional<size_t> aggregators;
};

TunerPlan planTuner(const base::Environment& environment, const fabric::Traits& traits, bool splitsDevices,
                    bool hasDefaultTuner);

enum class Schedule : uint8_t { TreeLl, TreeSimple, Ring };

// NCCL's own estimates, in microseconds, which account for link speed. Empty where a setting rules the choice out.
struct Estimates {
  std::optional<float> treeLl;
  std::optional<float> treeSimple;
  std::optional<float> ringSimple;
};

// A communicator's ranks, on several nodes.
struct Spread {
  size_t ranks = 0;
  size_t nodes = 0;
};

struct AllReduceAdvice {
  Schedule schedule;
  bool onOneChannel = false;  // otherwise adviseChannels decides

  bool operator==(const AllReduceAdvice&) const = default;
};

// Null leaves it to NCCL.
std::optional<AllReduceAdvice> adviseAllReduce(Spread spread, size_t bytes, const Estimates& estimates);

// Whether a value of NCCL_ALGO names an algorithm that uses CollNet, or leaves an all-reduce no other.
bool asksForCollNet(std::string_view ncclAlgo);

// Whether CollNet would end an all-reduce sooner than the best other choice. Both figures are NCCL's estimates.
bool collNetWins(size_t nodes, size_t aggregators, float ringSimple, float bestOther);

// The most channels for a call of `bytes` that passes `bytesPerStep` to its neighbour at a time. Null leaves it to
// NCCL.
std::optional<int> adviseChannels(Spread spread, size_t bytes, size_t bytesPerStep, bool onTree);

}  // namespace weft::plugin
