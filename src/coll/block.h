#pragma once

#include <cstddef>
#include <memory>

#include "weft/collective.h"
#include "weft/status.h"
#include "weft/transport.h"

namespace weft::coll {

// Registered memory of our own. Pages cost nothing until they are used, and go back to the system with the block.
class Block {
 public:
  static Result<std::unique_ptr<Block>> make(Transport& transport, size_t bytes);

  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block();

  [[nodiscard]] Extent at(size_t offset, size_t bytes) const { return {data_ + offset, bytes, registration_}; }

 private:
  Block(Transport& transport, size_t bytes) : transport_(transport), bytes_(bytes) {}

  Transport& transport_;
  size_t bytes_;
  std::byte* data_ = nullptr;
  Registration* registration_ = nullptr;
};

}  // namespace weft::coll
