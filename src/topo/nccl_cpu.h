// What a topology file must say about each CPU, in NCCL's own terms.
//
// The host's hash: from 2.21 to 2.26, NCCL gives a CPU that it finds itself this number, and one from a file whatever
// the file says. It does not link CPUs whose numbers differ, and then crashes on the missing path.
//
// The kind of CPU: NCCL fills that in only above a PCI device that it uses. It puts a NIC that is not on PCI under the
// first CPU, and fails if that one is left undescribed.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/environment.h"

namespace weft::topo {

// What NCCL hashes: NCCL_HOSTID, or else the host's name and the kernel's boot id.
std::string hostIdentity(const base::Environment& environment, std::string_view hostName);

// NCCL changed its hash function in 2.26, the release that brought version 10 of the net ABI.
uint64_t hostHash(std::string_view identity, int netAbi);

// As XML attributes, for the CPU that this process runs on.
std::string cpuAttributes(uint64_t hostHash);

}  // namespace weft::topo
