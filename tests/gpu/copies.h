// NCCL reads its host id once per library, and a plugin has one state per library. So for ranks to be threads of one
// process, each needs its own copy of both, and each copy of libnccl its own view of the environment.
#pragma once

#include <functional>
#include <string>

#include "gpu/modes.h"

namespace weft::gpu {

// Copies libnccl, and the plugin if NCCL_NET_PLUGIN is a path, into the job's folder, once for each node, and runs a
// thread for each rank. If the folder has a file network-N, the ranks of node N enter that network namespace.
// Call it once, before any other thread is started.
void runRanksAsThreads(const Job& job, const std::function<void(const std::string& libnccl, int rank)>& run);

}  // namespace weft::gpu
