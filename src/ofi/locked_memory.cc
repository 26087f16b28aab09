#include "ofi/locked_memory.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include <cstdlib>

#include "base/text.h"
#include "base/try.h"

namespace weft::ofi {
namespace {

size_t lockedBytesPerNic() {
  constexpr size_t kEndpoints = 3;
  constexpr size_t kBuffersPerEndpoint = 2048;
  constexpr size_t kOverhead = 512;
  constexpr size_t kDefaultBufferBytes = 16384;
  const char* chosen = std::getenv("FI_OFI_RXM_BUFFER_SIZE");
  const size_t bufferBytes = chosen != nullptr ? std::strtoul(chosen, nullptr, 0) : kDefaultBufferBytes;
  return kEndpoints * kBuffersPerEndpoint * (bufferBytes + kOverhead);
}

// A privileged process is not held to its limit, and only trying tells whether this is one.
bool canLock(fid_domain* domain, size_t bytes) {
  void* trial = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (trial == MAP_FAILED) return false;
  fid_mr* registration = nullptr;
  const bool locked = fi_mr_reg(domain, trial, bytes, FI_RECV, 0, 0, 0, &registration, nullptr) == 0;
  if (locked) fi_close(&registration->fid);
  munmap(trial, bytes);
  return locked;
}

}  // namespace

Result<void> checkLockedMemory(fid_domain* domain, const ProviderInfo& provider) {
  rlimit limit{};
  if (provider.stack() != "verbs;ofi_rxm" || getrlimit(RLIMIT_MEMLOCK, &limit) != 0) return {};
  const size_t needed = provider.nics.size() * lockedBytesPerNic();
  if (limit.rlim_cur >= needed || canLock(domain, limit.rlim_cur + 1)) return {};
  return fail(Status::SystemError, "its buffers alone take {} KiB: {}", needed / 1024, base::explainErrno(ENOMEM));
}

}  // namespace weft::ofi
