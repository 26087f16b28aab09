#pragma once

#include <string>

namespace weft::cli {

// An environment variable without surrounding spaces; empty if it is unset.
std::string variable(const char* name);

// Keeps plugins' sockets on loopback, unless the user has chosen NICs. RDMA NICs are used as in any job.
void preferLoopback();

// Lifts the soft limit on open files to the hard one, as NCCL does.
void raiseDescriptorLimit();

std::string hostName();

}  // namespace weft::cli
