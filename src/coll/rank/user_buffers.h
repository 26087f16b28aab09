// The caller's memory, as one collective sees it.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "coll/shards.h"

namespace weft::coll {

// What CollComm::registerMemory gives out.
struct UserRegistration final : Registration {
  Owner comm = nullptr;
  Memory memory;
  Registration* inner = nullptr;  // the transport's

  [[nodiscard]] bool covers(const std::byte* data, size_t bytes) const;
};

// A call's input or its output: the address of each byte of some range of the window.
class UserBuffers {
 public:
  // Lays the extents end to end over `range`. Memory that `comm` has not registered is copied, not sent in place.
  Result<void> assign(Owner comm, const Range& range, std::span<const Extent> extents);

  [[nodiscard]] bool onGpu() const;
  // Empty unless the range is all in one registered extent.
  [[nodiscard]] std::optional<Extent> asOneExtent(const Range& range) const;
  // These two are for host memory.
  void gather(const Range& range, std::byte* to) const;
  void scatter(const Range& range, const std::byte* from) const;

  [[nodiscard]] bool uses(const UserRegistration& registration) const;
  // Whether the two share a byte of memory but put it at different offsets of the window.
  [[nodiscard]] bool overlapsOutOfPlace(const UserBuffers& other) const;

 private:
  struct Piece {
    Range range;
    std::byte* data = nullptr;
    // A copy, since an aborted call outlives its registrations.
    Memory registered;
    Registration* inner = nullptr;  // null if it is not registered

    [[nodiscard]] std::byte* at(uint64_t offset) const { return data + (offset - range.offset); }
    [[nodiscard]] Range addresses() const { return {reinterpret_cast<uintptr_t>(data), range.bytes}; }
  };

  [[nodiscard]] std::span<const Piece> piecesOver(const Range& range) const;

  std::vector<Piece> pieces_;  // in order, and none is empty
};

}  // namespace weft::coll
