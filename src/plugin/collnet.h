// Turns the CollNet settings into what a group is built from.
#pragma once

#include <string>

#include "base/settings.h"
#include "coll/setup.h"
#include "weft/status.h"

namespace weft::plugin {

// WEFT_TOKEN, or what is in WEFT_TOKEN_FILE. Empty if neither is set.
Result<std::string> readToken(const base::Settings& settings);

// All but what depends on the device. It may wait for a name server. It cannot fail: a rank must join to say what is
// wrong, or the others would wait for it.
coll::Setup planGroup(const base::Settings& settings);

}  // namespace weft::plugin
