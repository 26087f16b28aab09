#include "fabric/key_pool.h"

#include <algorithm>

#include "base/try.h"

namespace weft::fabric {
namespace {

constexpr uint64_t kWidestIndexMask = (1U << 24) - 1;

uint64_t maskOf(size_t bytes) { return bytes == 0 || bytes >= 8 ? UINT64_MAX : (uint64_t{1} << (8 * bytes)) - 1; }

}  // namespace

// The last index stays unused: a key of all ones means "no key" to libfabric.
KeyPool::KeyPool(size_t keyBytes, Entropy& entropy)
    : keyMask_(maskOf(keyBytes)),
      indexMask_(static_cast<uint32_t>(std::min(keyMask_, kWidestIndexMask))),
      indexes_(indexMask_),
      entropy_(entropy) {}

Result<uint64_t> KeyPool::take() {
  const std::optional<uint32_t> index = indexes_.take();
  if (!index)
    return fail(Status::SystemError, "all {} memory keys are in use. If OFI_NCCL_MR_CACHE_DISABLE is set, unset it",
                indexMask_);
  return (entropy_.next() & keyMask_ & ~uint64_t{indexMask_}) | *index;
}

void KeyPool::give(uint64_t key) { indexes_.give(static_cast<uint32_t>(key & indexMask_)); }

}  // namespace weft::fabric
