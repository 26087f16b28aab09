// Connects ranks that were started separately, in any order: rank 0 listens, and the others connect to it.
#pragma once

#include <cstdint>

#include "cli/launch/message_socket.h"
#include "cli/launch/placement.h"

namespace weft::cli {

// What rank 0 does about ranks that have not connected in time.
enum class MissingRanks : uint8_t { FailTheRun, AreLeftOut };

Result<JobSockets> connectRanks(JobMember self, Seconds timeout, MissingRanks ifMissing);

}  // namespace weft::cli
