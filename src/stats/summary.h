// Counters as text for the log, where they outlast a process that fails.
#pragma once

#include <string>
#include <vector>

#include "stats/snapshot.h"

namespace weft::stats {

// The device's totals, as part of a sentence.
std::string summarize(const DeviceSnapshot& device);
// A line for each of a few peers: those that were lost, and then those that were waited for longest.
std::vector<std::string> summarizePeers(const DeviceSnapshot& device);

}  // namespace weft::stats
