// NCCL's low-latency protocols, and which of them suit a provider.
//
// Under LL and LL128 the GPU reads a receive buffer while it fills, trusting flags inside the data. The receive path
// makes that safe in host memory and refuses it where it is unsafe in GPU memory (p2p/low_latency.h). What is here
// keeps NCCL from choosing a protocol that would be refused.
#pragma once

#include <string>
#include <string_view>

#include "base/environment.h"
#include "fabric/fabric.h"
#include "fabric/gpus.h"
#include "link/setup.h"

namespace weft::plugin {

struct LowLatencyProtocols {
  bool ll = true;
  bool ll128 = true;

  bool operator==(const LowLatencyProtocols&) const = default;
};

// The protocols that a value of NCCL_PROTO leaves on for at least one collective.
LowLatencyProtocols enabledBy(std::string_view ncclProto);
// The value of NCCL_PROTO that leaves on only these and Simple. Empty if that is all of them.
std::string valueAllowing(LowLatencyProtocols protocols);

// The protocols that no rank on this provider would refuse. This ignores whether GPUDirect works, since hosts can
// differ in that and all ranks must get the same answer.
LowLatencyProtocols safeOn(const fabric::Traits& traits);
// For a host with GPUDirect. Empty unless the user's NCCL_PROTO allows a protocol that is not safe.
std::string warningAboutNcclProto(const base::Environment& environment, const fabric::Traits& traits);

// The sizes of NCCL's LL and LL128 buffers, by which the receive path recognises them.
link::LowLatencyBuffers lowLatencyBuffers(const base::Environment& environment, fabric::GpuVendor vendor);

}  // namespace weft::plugin
