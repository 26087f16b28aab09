// Times a new group's aggregators against a ring. Counting them says what they gain where the links are the limit, but
// not whether the links are: a NIC's reported speed proves little, and where CPUs are the limit a ring is faster.
#pragma once

#include "coll/rank/setup.h"
#include "weft/collective.h"

namespace weft::plugin {

// Of all-reduces, in bytes per second. They are the same on all ranks.
struct TrialRates {
  double ring = 0;  // zero if some rank cannot reach the next
  double aggregators = 0;

  [[nodiscard]] bool aggregatorsWin() const { return aggregators >= 1.1 * ring; }
};

// For all ranks of the group, before any other call on `comm`. It blocks, on fast links for about a second.
Result<TrialRates> timeAgainstRing(CollComm& comm, const coll::Setup& setup);

}  // namespace weft::plugin
