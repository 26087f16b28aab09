#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "weft/status.h"

namespace weft::cli {

// Zeroed, page-aligned host memory for messages.
class Memory {
 public:
  Memory() = default;
  static Result<Memory> allocate(size_t bytes);

  [[nodiscard]] std::span<std::byte> bytes() const { return {pages_.get(), pages_.get_deleter().bytes}; }

 private:
  struct Unmap {
    size_t bytes;
    void operator()(std::byte* pages) const;
  };

  std::unique_ptr<std::byte, Unmap> pages_{nullptr, Unmap{0}};
};

}  // namespace weft::cli
