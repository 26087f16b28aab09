// Whether the ranks and the aggregator of a cluster hold more than they did.
#pragma once

#include <vector>

#include "functional/gray/cluster.h"
#include "functional/scenarios/process.h"

namespace weft::functional {

// For all ranks. A closed socket then gives up its peer within seconds, as it otherwise does within minutes, so a short
// outage leaves the other end open as a long one would.
void forgetClosedSocketsSoon();

// For rank 0.
class Growth {
 public:
  // Runs steps of every size, since what is set up on first use is no leak, and takes the first measure.
  Growth(const Cluster& cluster, Lockstep& traffic);

  // For when the first faults have touched the buffers that only faults need.
  void remeasureMemory();
  // Waits until every process is back where it was, and no connection has lost its other end. Returns the largest
  // growth.
  std::string awaitNone(Seconds patience = kPatience) const;

 private:
  const Cluster& cluster_;
  std::vector<Usage> before_;
};

}  // namespace weft::functional
