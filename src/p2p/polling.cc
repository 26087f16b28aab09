#include "p2p/polling.h"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <utility>

#include "base/text.h"
#include "base/word_copy.h"

namespace weft::p2p {

BounceBuffers::Buffer::~Buffer() {
  if (mr != nullptr) mrCache.unbind(*mr);
  std::free(data);
}

void BounceBuffers::Buffer::finish() {
  base::copyWholeWords(receive->data, {data, bytes});
  std::exchange(receive, nullptr)->finish();
}

void BounceBuffers::Buffer::fail(const SharedFault& cause) { std::exchange(receive, nullptr)->fail(cause); }

void BounceBuffers::Buffer::cancel(Exposure exposure) {
  landing->cancel(exposure);
  receive = nullptr;
}

Result<Landing*> BounceBuffers::admit(Mover& mover, Incoming& receive) {
  const Result<Buffer*> taken = take(receive.bytes);
  if (!taken) return failure(taken.error());
  Buffer& buffer = **taken;
  buffer.bytes = receive.bytes;
  buffer.receive = &receive;
  buffer.landing = &mover.admit(buffer);
  return &buffer;
}

Result<BounceBuffers::Buffer*> BounceBuffers::take(size_t bytes) {
  const auto isFree = [](const Buffer& buffer) { return buffer.receive == nullptr; };
  if (const auto free = std::find_if(buffers_.begin(), buffers_.end(), isFree); free != buffers_.end()) {
    if (free->mr != nullptr && free->mr->memory().bytes >= bytes) return &*free;
    buffers_.erase(free);
  }
  // Whole pages: a forked child may lose those that are registered, and must not lose its heap with them.
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t capacity = std::max(page, std::bit_ceil(bytes));
  Buffer& buffer = buffers_.emplace_back(mrCache_);
  buffer.data = static_cast<std::byte*>(std::aligned_alloc(page, capacity));
  if (buffer.data == nullptr) {
    return failure(Status::SystemError, base::format("out of memory for a bounce buffer of {} bytes", capacity));
  }
  const Result<fabric::MrHandle*> mr = mrCache_.bind({buffer.data, capacity});
  if (!mr) return failure(mr.error());
  buffer.mr = *mr;
  return &buffer;
}

}  // namespace weft::p2p
