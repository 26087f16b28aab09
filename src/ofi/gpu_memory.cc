#include "ofi/gpu_memory.h"

#include <rdma/fi_errno.h>

#include <cstdlib>
#include <string>

#include "base/environment.h"
#include "base/text.h"
#include "ofi/options.h"

namespace weft::ofi {
namespace {

// verbs is exempt: it hands reads and writes straight to the NIC, and under rxm it refuses the option.
bool needsCudaForbidden(const ProviderInfo& provider) {
  return provider.gpuVendor == fabric::GpuVendor::Nvidia && provider.core() != "verbs";
}

// Leaves libfabric's answer in `code`.
Result<void> setCudaForbidden([[maybe_unused]] fid_ep* endpoint, [[maybe_unused]] int& code) {
#if FI_MAJOR_VERSION > 1 || FI_MINOR_VERSION >= 18
  const bool permitted = false;
  return checkedCall("FI_OPT_CUDA_API_PERMITTED", [&] {
    return code = fi_setopt(&endpoint->fid, FI_OPT_ENDPOINT, FI_OPT_CUDA_API_PERMITTED, &permitted, sizeof permitted);
  });
#else
  return failure(Status::SystemError, "Weft was built with the headers of libfabric 1.17, which cannot forbid that");
#endif
}

std::string findCudaObstacle(const ProviderInfo& provider) {
  int code = 0;
  const Result<void> forbidden =
      withTrialEndpoint(provider, [&](fid_ep* endpoint) { return setCudaForbidden(endpoint, code); });
  if (forbidden) return {};
  const char* advice = "";
  if (provider.core() == "cxi" && code == -FI_ENOPROTOOPT) advice = ". To forbid that, use libfabric 2.0 or later";
  if (provider.core() == "cxi" && code == -FI_EOPNOTSUPP) advice = ". To do without, it needs GDRCopy";
  return base::format("may call CUDA to copy it, which can deadlock with NCCL's kernels ({}){}",
                      forbidden.error().message, advice);
}

// ConnectX puts the answer to a read of up to 64 bytes into the completion, from where rdma-core copies it with the
// CPU. That is a segmentation fault if the read was into GPU memory. rdma-core looks at the variable for each new queue
// pair, so it stays set, and takes no other spelling than "0".
std::string turnOffScatterToCqe() {
  constexpr const char* kVariable = "MLX5_SCATTER_TO_CQE";
  const char* given = std::getenv(kVariable);
  if (given == nullptr || *given == '\0') {
    base::setVariable(kVariable, "0");
  } else if (std::string_view(given) != "0") {
    return base::format(
        "would copy small messages into GPU memory with the CPU, as {}=\"{}\" asks. Unset that or "
        "WEFT_PROTOCOL",
        kVariable, base::printable(given));
  }
  return {};
}

// Why the provider cannot do GPUDirect, or empty if it can.
std::string findGpuObstacle(const ProviderInfo& provider, BulkCaps bulkCaps) {
  if (provider.quirks.kernelSockets) return "moves bytes with the CPU";
  if ((provider.info().caps & kGpuCaps) != kGpuCaps) {
    return "offers no GPU memory (FI_HMEM). Likely cause: a libfabric built without CUDA or ROCm, or a kernel with "
           "neither dma-buf nor a peer memory module";
  }
  if (provider.stack() == "verbs;ofi_rxm" && (bulkCaps == BulkCaps::Tags || !provider.traits.hasWrites)) {
    return "copies tagged messages with the CPU. Unset WEFT_PROTOCOL";
  }
  // Only the SENDRECV protocol reads into GPU memory.
  if (provider.core() == "verbs" && bulkCaps == BulkCaps::Tags) return turnOffScatterToCqe();
  return needsCudaForbidden(provider) ? findCudaObstacle(provider) : "";
}

}  // namespace

void probeGpuMemory(ProviderInfo& provider, const Hints& hints) {
  provider.gpuVendor = hints.gpuVendor;
  if (hints.gpuVendor == fabric::GpuVendor::None) return;
  provider.gpuObstacle = findGpuObstacle(provider, hints.bulkCaps);
  provider.traits.takesGpuMemory = provider.gpuObstacle.empty();
  // This ignores the obstacle, which can differ between hosts: all ranks must allow the same NCCL protocols. On verbs,
  // learnOrder corrects it later.
  provider.traits.tearsWordsOnGpus = !provider.quirks.kernelSockets && !provider.traits.landsWholeWords;
}

Result<void> forbidCudaCalls(fid_ep* endpoint, const ProviderInfo& provider) {
  int code = 0;
  return provider.traits.takesGpuMemory && needsCudaForbidden(provider) ? setCudaForbidden(endpoint, code)
                                                                        : Result<void>();
}

// Such a cxi reads an fi_mr_dmabuf as an iovec, and so registers no bytes. Given an address, it makes its own dma-buf.
// The provider's version went to 0.2 with libfabric 2.5, and tells more than the library's if it is a vendor's plug-in.
std::string_view findDmaBufObstacle(const ProviderInfo& provider) {
  const bool misreads = provider.core() == "cxi" && provider.info().fabric_attr->prov_version < FI_VERSION(0, 2);
  return misreads ? "cxi before libfabric 2.5 misreads one, and needs none" : "";
}

}  // namespace weft::ofi
