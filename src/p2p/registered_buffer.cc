#include "p2p/registered_buffer.h"

#include <sys/mman.h>

#include <cerrno>

#include "base/try.h"

namespace weft::p2p {

Result<std::unique_ptr<RegisteredBuffer>> RegisteredBuffer::make(Transport& transport, size_t bytes) {
  std::unique_ptr<RegisteredBuffer> buffer(new RegisteredBuffer(transport, bytes));
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED)
    return fail(Status::SystemError, "cannot allocate {} bytes: {}", bytes, base::explainErrno(errno));
  buffer->data_ = static_cast<std::byte*>(pages);
  const Status status = transport.registerMemory({.data = buffer->data_, .bytes = bytes}, buffer->registration_);
  if (status != Status::Ok) return fail(status, "cannot register {} bytes; an earlier warning there says why", bytes);
  return buffer;
}

RegisteredBuffer::~RegisteredBuffer() {
  if (registration_ != nullptr) transport_.deregisterMemory(registration_);
  if (data_ != nullptr) munmap(data_, bytes_);
}

}  // namespace weft::p2p
