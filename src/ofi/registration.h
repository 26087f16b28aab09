// Registering one range with one libfabric domain, wherever the range lies.
#pragma once

#include <rdma/fi_domain.h>

#include <cstdint>

#include "fabric/gpus.h"
#include "ofi/library.h"
#include "weft/transport.h"

namespace weft::ofi {

struct Pinning {
  Memory memory;
  fabric::GpuVendor vendor = fabric::GpuVendor::None;  // of the process's GPUs
  uint64_t rights = 0;
};

Result<void> pin(Fid<fid_mr>& registration, fid_domain* domain, const Pinning& pinning, uint64_t key);

}  // namespace weft::ofi
