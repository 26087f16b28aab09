// NCCL reads its host id once per library, and a plugin has one state per library. So for ranks to be threads of one
// process, each needs its own copy of both, and each copy of libnccl its own view of the environment.
#pragma once

#include <string>
#include <vector>

#include "gpu/modes.h"

namespace weft::gpu {

// Copies libnccl, and the plugin if NCCL_NET_PLUGIN is a path, into the job's folder. Returns each rank's libnccl.
// Call it once, before any thread is started.
std::vector<std::string> copyLibraries(const Job& job);

}  // namespace weft::gpu
