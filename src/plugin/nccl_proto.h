// Keeps NCCL off the low-latency protocols that this network would corrupt.
//
// Under LL and LL128 the GPU reads a receive buffer while it fills, trusting flags inside the data. No plugin property
// opts out of them; only the variable NCCL_PROTO does.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "base/environment.h"
#include "fabric/fabric.h"

namespace weft::plugin {

struct LowLatencyProtocols {
  bool ll = true;
  bool ll128 = true;

  bool operator==(const LowLatencyProtocols&) const = default;
};

// Those that a value of NCCL_PROTO leaves on for at least one collective.
LowLatencyProtocols enabledBy(std::string_view ncclProto);

size_t llBufferBytes(const base::Environment& environment);

// The eager limit below which the user's NCCL_PROTO is unsafe for LL; zero if there is none.
size_t eagerBytesForLl(const base::Environment& environment, const fabric::Traits& traits);

// At most one of the two is not empty.
struct ProtoGuard {
  std::string valueToSet;  // for NCCL_PROTO, which the user has not set
  std::string warning;     // about the value that the user has set
};

ProtoGuard guardNcclProto(const base::Environment& environment, const fabric::Traits& traits, size_t eagerBytes);

}  // namespace weft::plugin
