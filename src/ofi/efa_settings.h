// The environment variables of the efa provider. It aborts the process on several that it does not like.
#pragma once

#include <string>
#include <vector>

#include "ofi/efa_release.h"
#include "ofi/load_guards.h"

namespace weft::ofi {

// For the time in which libfabric starts its providers. Returns a warning for each variable that it hides.
std::vector<std::string> adjustEfaSettings(EnvironmentDefaults& defaults, EfaRelease release);

// Has messages that do not fit one packet read by their receiver, if the release needs that.
void suggestEfaThresholds(EnvironmentDefaults& defaults, EfaRelease release);

}  // namespace weft::ofi
