#pragma once

#include "stats/counters.h"

namespace weft::cli {

// What the copies of Weft in this process have counted so far. It waits until they have published that. Zeros if they
// do not.
stats::Traffic readOwnTraffic();

}  // namespace weft::cli
