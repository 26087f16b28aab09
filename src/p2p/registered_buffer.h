#pragma once

#include <memory>

#include "weft/transport.h"

namespace weft::p2p {

// Host memory that Weft allocates and registers. It is mapped, so pages cost nothing until they are used, and go back
// to the system with the buffer.
class RegisteredBuffer {
 public:
  static Result<std::unique_ptr<RegisteredBuffer>> make(Transport& transport, size_t bytes);

  RegisteredBuffer(const RegisteredBuffer&) = delete;
  RegisteredBuffer& operator=(const RegisteredBuffer&) = delete;
  ~RegisteredBuffer();

  [[nodiscard]] Extent at(size_t offset, size_t bytes) const { return {data_ + offset, bytes, registration_}; }

 private:
  RegisteredBuffer(Transport& transport, size_t bytes) : transport_(transport), bytes_(bytes) {}

  Transport& transport_;
  size_t bytes_;
  std::byte* data_ = nullptr;
  Registration* registration_ = nullptr;
};

}  // namespace weft::p2p
