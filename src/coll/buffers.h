// The caller's memory, as one collective sees it.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "coll/shards.h"
#include "weft/collective.h"

namespace weft::coll {

// What CollComm::registerMemory gives out.
struct Registered final : Registration {
  const CollComm* comm = nullptr;
  Memory memory;
  Registration* inner = nullptr;  // the transport's

  [[nodiscard]] bool covers(const std::byte* data, size_t bytes) const;
};

// The input or the output: where each byte of some range of the window is.
class Buffers {
 public:
  // Lays the extents end to end over `range`. Memory that `comm` has not registered is copied, not sent in place.
  Result<void> assign(const CollComm& comm, const Range& range, std::span<const Extent> extents);

  [[nodiscard]] bool onGpu() const;
  // Null unless the range is all in one registered extent.
  [[nodiscard]] std::optional<Extent> inOnePiece(const Range& range) const;
  // These two are for host memory.
  void gather(const Range& range, std::byte* to) const;
  void scatter(const Range& range, const std::byte* from) const;

  [[nodiscard]] bool uses(const Registered& registered) const;
  // Whether some byte of memory is at one place of the window here, and at another there.
  [[nodiscard]] bool overlapsOutOfPlace(const Buffers& other) const;

 private:
  struct Piece {
    Range range;
    std::byte* data = nullptr;
    const Registered* registered = nullptr;

    [[nodiscard]] std::byte* at(uint64_t offset) const { return data + (offset - range.offset); }
    [[nodiscard]] Range addresses() const { return {reinterpret_cast<uintptr_t>(data), range.bytes}; }
  };

  [[nodiscard]] std::span<const Piece> touching(const Range& range) const;

  std::vector<Piece> pieces_;  // in order, and none is empty
};

}  // namespace weft::coll
