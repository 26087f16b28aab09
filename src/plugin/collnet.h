// Turns the CollNet settings into a coll::Setup.
#pragma once

#include <string>

#include "base/settings.h"
#include "coll/rank/setup.h"
#include "weft/status.h"

namespace weft::plugin {

// WEFT_TOKEN, or what is in WEFT_TOKEN_FILE. Empty if neither is set.
Result<std::string> readToken(const base::Settings& settings);

// How many aggregators the settings have a rank use.
size_t aggregatorsToUse(const base::Settings& settings);

// Fills in all that does not depend on the device. It may wait for a name server. It cannot fail: a rank with bad
// settings must still join the group and report them, or the other ranks would wait for it.
coll::Setup planGroup(const base::Settings& settings);

}  // namespace weft::plugin
