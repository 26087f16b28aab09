// Brings together ranks that were started separately, in any order: rank 0 listens and the others call it.
#pragma once

#include "cli/clock.h"
#include "cli/launch/placement.h"
#include "cli/launch/star.h"
#include "weft/status.h"

namespace weft::cli {

Result<Star> meet(Membership member, Seconds timeout, Absentees absentees);

}  // namespace weft::cli
