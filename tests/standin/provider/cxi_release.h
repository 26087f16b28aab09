// What differs between the releases of libfabric's cxi provider, bugs included.
#pragma once

#include <cstdint>

namespace weft::standin {

struct CxiRelease {
  uint32_t providerVersion = 0;
  bool knowsCudaOption = false;  // FI_OPT_CUDA_API_PERMITTED
  bool decodesDmaBufs = false;   // otherwise it ignores FI_MR_DMABUF, and reads the fi_mr_dmabuf as an iovec
};

// That which $STANDIN_RELEASE names: "1.22", "2.0" to "2.6", or "2.5-dev" for the months in which the provider had its
// new version and its old bug. By default the newest.
CxiRelease cxiRelease();

}  // namespace weft::standin
