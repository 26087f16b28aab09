#include "coll/rank/usage.h"

#include "base/log.h"

namespace weft::coll {

void Usage::noteLeft(bool wasCalled, bool hasFailed, std::string_view reducers) {
  if (wasCalled || hasFailed) nothingToSay_ = true;
  if (--openGroups_ > 0 || nothingToSay_.exchange(true)) return;
  base::warn(
      "collnet was connected, on {}, but never used. Unless NCCL_ALGO names it, it gets only what it speeds up: large "
      "all-reduces on 3 or more nodes, with about an aggregator for each node. And NCCL withholds it from split "
      "communicators, which PyTorch's new_group and DeviceMesh make once device_id is given: see docs/collnet.md",
      reducers);
}

}  // namespace weft::coll
