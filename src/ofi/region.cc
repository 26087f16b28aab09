#include "ofi/region.h"

#include <sys/mman.h>

#include "base/try.h"
#include "ofi/closing_endpoints.h"

namespace weft::ofi {

bool canLock(fid_domain* domain, size_t bytes) {
  void* trial = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (trial == MAP_FAILED) return false;
  fid_mr* registration = nullptr;
  const bool locked = fi_mr_reg(domain, trial, bytes, FI_RECV, 0, 0, 0, &registration, nullptr) == 0;
  if (locked) fi_close(&registration->fid);
  munmap(trial, bytes);
  return locked;
}

void GuardedRegion::awaitClosingEndpoints() const noexcept {
  if (closing_ != nullptr) closing_->release(bytes_);
}

Result<void> registerMr(Fid<fid_mr>& registration, fid_domain* domain, const MrAttr& attr, uint64_t key) {
  const Memory& memory = attr.memory;
  if (memory.kind == MemoryKind::Host) {
    return openFid(registration, "fi_mr_reg", [&](fid_mr** made) {
      return fi_mr_reg(domain, memory.data, memory.bytes, attr.access, 0, key, 0, made, nullptr);
    });
  }

  const iovec range{memory.data, memory.bytes};
  fi_mr_attr attributes{};
  attributes.mr_iov = &range;
  attributes.iov_count = 1;
  attributes.access = attr.access;
  attributes.requested_key = key;
  attributes.iface = attr.vendor == fabric::GpuVendor::Amd ? FI_HMEM_ROCR : FI_HMEM_CUDA;
  attributes.device.cuda = memory.gpu;  // ROCm's number has the same place
  const auto submit = [&](uint64_t flags) {
    return openFid(registration, "fi_mr_regattr",
                   [&](fid_mr** made) { return fi_mr_regattr(domain, &attributes, flags, made); });
  };
  if (!memory.dmaBuf) return submit(0);

#ifdef FI_MR_DMABUF
  const fi_mr_dmabuf dmaBuf{memory.dmaBuf->descriptor, memory.dmaBuf->offset, memory.bytes,
                            memory.data - memory.dmaBuf->offset};
  attributes.dmabuf = &dmaBuf;
  return submit(FI_MR_DMABUF);
#else
  return fail(Status::SystemError,
              "Weft was built with the headers of libfabric {}.{}, and dma-buf "
              "needs those of 1.20",
              FI_MAJOR_VERSION, FI_MINOR_VERSION);
#endif
}

}  // namespace weft::ofi
