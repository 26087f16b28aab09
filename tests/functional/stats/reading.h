// Asks `./weft stats` about a process. A condition is jq's, on that process's entry.
#pragma once

#include <sys/types.h>

#include <string_view>

#include "functional/harness/check.h"

namespace weft::functional {

// Takes half a second.
bool statsHold(pid_t process, std::string_view condition);
void awaitStats(pid_t process, std::string_view condition, Place place = Place());

}  // namespace weft::functional
