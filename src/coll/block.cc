#include "coll/block.h"

#include <sys/mman.h>

#include <cerrno>

#include "base/text.h"

namespace weft::coll {

Result<std::unique_ptr<Block>> Block::make(Transport& transport, size_t bytes) {
  std::unique_ptr<Block> block(new Block(transport, bytes));
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) {
    return failure(Status::SystemError, base::format("cannot allocate {} bytes: {}", bytes, base::explainErrno(errno)));
  }
  block->data_ = static_cast<std::byte*>(pages);
  const Status status = transport.registerMemory({.data = block->data_, .bytes = bytes}, block->registration_);
  if (status != Status::Ok) {
    return failure(status, base::format("cannot register {} bytes; an earlier warning there says why", bytes));
  }
  return block;
}

Block::~Block() {
  if (registration_ != nullptr) transport_.deregisterMemory(registration_);
  if (data_ != nullptr) munmap(data_, bytes_);
}

}  // namespace weft::coll
