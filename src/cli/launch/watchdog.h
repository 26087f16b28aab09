// The deadline of last resort. A plugin may block in a call that must not, and then no other deadline is looked at.
#pragma once

#include "cli/clock.h"

namespace weft::cli {

// From now on the process ends with an error unless feedWatchdog() is called at least once per `limit`.
void startWatchdog(Seconds limit);
// Does nothing before the start.
void feedWatchdog();

}  // namespace weft::cli
