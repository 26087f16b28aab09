// Brings together ranks that were started separately, in any order: rank 0 listens and the others call it.
#pragma once

#include "cli/clock.h"
#include "cli/launch/group.h"
#include "cli/launch/placement.h"
#include "weft/status.h"

namespace weft::cli {

Result<Group> meet(Membership member, Seconds timeout);

}  // namespace weft::cli
