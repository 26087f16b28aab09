// Turns the CollNet settings into a coll::Setup.
#pragma once

#include <span>
#include <vector>

#include "base/settings.h"
#include "coll/rank/setup.h"
#include "weft/status.h"

namespace weft::plugin {

// Looks their names up. It starts no new lookup after `timeout`, but cannot interrupt one that is slow.
std::vector<coll::AggregatorInfo> resolveAggregators(std::span<const base::HostPort> addresses, fabric::Time timeout);

// How many aggregators the settings have a rank use.
size_t aggregatorsToUse(const base::Settings& settings);

// Fills in all that does not depend on the device. It may wait for a name server or a file. It cannot fail: a rank with
// bad settings must still join the group and report them, or the other ranks would wait for it.
coll::Setup planGroup(const base::Settings& settings);

}  // namespace weft::plugin
