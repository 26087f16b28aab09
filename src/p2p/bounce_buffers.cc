#include "p2p/bounce_buffers.h"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "base/try.h"

namespace weft::p2p {

BounceBuffers::Buffer::~Buffer() {
  if (mr != nullptr) mrCache.release(*mr);
  std::free(data);
}

Result<BounceBuffers::Buffer*> BounceBuffers::take(size_t bytes) {
  const auto free = std::ranges::find_if(buffers_, [&](const Buffer& buffer) {
    return !buffer.inUse && (buffer.mr == nullptr || !engine_.holds({buffer.data, buffer.mr->memory().bytes}));
  });
  const bool fits = free != buffers_.end() && free->mr != nullptr && free->mr->memory().bytes >= bytes;
  if (!fits && free != buffers_.end()) buffers_.erase(free);
  Buffer* buffer = fits ? &*free : WEFT_TRY(make(bytes));
  buffer->inUse = true;
  return buffer;
}

Result<BounceBuffers::Buffer*> BounceBuffers::make(size_t bytes) {
  // Whole pages: a forked child may lose those that are registered, and must not lose its heap with them.
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t capacity = std::max(page, std::bit_ceil(bytes));
  Buffer& buffer = buffers_.emplace_back(engine_.mrCache());
  buffer.data = static_cast<std::byte*>(std::aligned_alloc(page, capacity));
  if (buffer.data == nullptr)
    return fail(Status::SystemError, "out of memory for a bounce buffer of {} bytes", capacity);
  buffer.mr = WEFT_TRY(engine_.mrCache().acquire({buffer.data, capacity}));
  return &buffer;
}

}  // namespace weft::p2p
