#include "coll/rank/usage.h"

#include "base/log.h"

namespace weft::coll {

void Usage::noteLeft(bool wasCalled, bool hasFailed, std::string_view reducers) {
  if (wasCalled || hasFailed) nothingToSay_ = true;
  if (--openGroups_ > 0 || nothingToSay_.exchange(true)) return;
  base::warn(
      "collnet was connected, on {}, but never used. Unless NCCL_ALGO names it, it gets only large all-reduces, and "
      "only "
      "with aggregators. And NCCL withholds it from split communicators, which PyTorch's new_group and DeviceMesh make "
      "once device_id is given: leave that out, or see docs/collnet.md",
      reducers);
}

}  // namespace weft::coll
