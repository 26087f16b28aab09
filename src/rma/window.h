#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/static_vector.h"
#include "rma/wire.h"
#include "weft/transport.h"

namespace weft::rma {

constexpr bool fitsIn(uint64_t size, uint64_t offset, uint64_t bytes) {
  return offset <= size && bytes <= size - offset;
}

// Memory that each rank of a group has registered in the same call. The sizes may differ.
struct Window final : Interface {
  struct Remote {
    uint64_t bytes = 0;
    bool isStaged = false;
  };

  [[nodiscard]] bool isOnGpu() const { return memory.kind == MemoryKind::Gpu; }
  // It lies on a GPU that the NICs cannot reach, so its bytes pass through pinned memory.
  [[nodiscard]] bool isStaged() const { return isOnGpu() && registration == nullptr; }

  const void* group = nullptr;
  uint32_t id = 0;
  Memory memory;
  Registration* registration = nullptr;
  bool signalsAreNeverReset = false;  // nobody else writes to the words that get signals
  std::vector<Remote> remotes;        // by rank; empty until all ranks have registered
};

// Bytes of one of our windows.
struct Piece {
  const Window* window = nullptr;
  std::byte* data = nullptr;
  size_t bytes = 0;

  // Removes its first bytes, and returns them.
  Piece take(size_t count) {
    const Piece first{window, data, count};
    data += count;
    bytes -= count;
    return first;
  }
};

// Where a body's bytes come from or go to, in order.
class Pieces : public base::StaticVector<Piece, kMaxEntries> {
 public:
  // Neighbours are merged, since each copy costs microseconds.
  void add(const Piece& piece) {
    Piece* last = empty() ? nullptr : end() - 1;
    if (last != nullptr && last->window == piece.window && last->data + last->bytes == piece.data) {
      last->bytes += piece.bytes;
    } else {
      push(piece);
    }
  }
};

}  // namespace weft::rma
