// Which of rank 0's links carry its traffic to one peer, going by their own counters.
#pragma once

#include <vector>

#include "functional/gray/cluster.h"

namespace weft::functional {

struct RailUse {
  // Watches whole steps, for at least that long.
  static RailUse measure(const Cluster& cluster, const Lockstep& traffic, Seconds span);
  // For a job that has just begun. Lets the probes of new rails pass, which would make an idle one look used.
  static RailUse measureWhenSettled(const Cluster& cluster, const Lockstep& traffic);

  // Probes make a rail look used, so a rail is judged by what it leaves to the others, less their heartbeats.
  [[nodiscard]] double shareWithout(size_t rail, double heartbeats = 0) const;
  // What an idle rail sends in a second, in the unit of the shares. Beside all but small steps it is taken for nothing.
  [[nodiscard]] double heartbeats() const;
  // The preferred rail if it carries a good part, and otherwise the one that carries most.
  [[nodiscard]] size_t railInUse(size_t preferred = 0) const;

  size_t bytes = 0;  // of a step
  double stepsPerSecond = 0;
  std::vector<double> shares;  // what each rail sent, where one message for each step is 1
};
void append(std::string& line, const RailUse& use);

// Both return how long it took. `before` is from when all was well.
Seconds awaitRailAvoided(const Cluster& cluster, const Lockstep& traffic, size_t rail, const RailUse& before);
// Switches to bulk steps, since small messages have no reason to go back.
Seconds awaitRailBack(const Cluster& cluster, Lockstep& traffic, size_t rail);

}  // namespace weft::functional
