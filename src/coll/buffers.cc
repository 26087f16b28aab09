#include "coll/buffers.h"

#include <algorithm>

#include "base/text.h"

namespace weft::coll {

bool Registered::covers(const std::byte* data, size_t bytes) const {
  const Range wanted{reinterpret_cast<uintptr_t>(data), bytes};
  return wanted.within({reinterpret_cast<uintptr_t>(memory.data), memory.bytes}) == wanted;
}

Result<void> Buffers::assign(const CollComm& comm, const Range& range, std::span<const Extent> extents) {
  pieces_.clear();
  uint64_t offset = range.offset;
  for (const Extent& extent : extents) {
    const uint64_t bytes = std::min<uint64_t>(extent.bytes, range.end() - offset);
    if (bytes == 0) continue;
    if (extent.data == nullptr) return failure(Status::InvalidArgument, "is a null pointer");
    const auto* registered = static_cast<const Registered*>(extent.registration);
    const bool usable = registered != nullptr && registered->comm == &comm && registered->covers(extent.data, bytes);
    if (registered != nullptr && registered->memory.kind != MemoryKind::Host && !(usable && bytes == range.bytes)) {
      return failure(Status::InvalidArgument, "is GPU memory, and so must be one part that this comm has registered");
    }
    pieces_.push_back({{offset, bytes}, extent.data, usable ? registered : nullptr});
    offset += bytes;
  }
  if (offset == range.end()) return {};
  return failure(Status::InvalidArgument, base::format("has only {} of {} bytes", offset - range.offset, range.bytes));
}

bool Buffers::onGpu() const {
  return !pieces_.empty() && pieces_[0].registered != nullptr && pieces_[0].registered->memory.kind != MemoryKind::Host;
}

std::span<const Buffers::Piece> Buffers::touching(const Range& range) const {
  const auto first = std::partition_point(pieces_.begin(), pieces_.end(),
                                          [&](const Piece& piece) { return piece.range.end() <= range.offset; });
  return {first, std::partition_point(first, pieces_.end(),
                                      [&](const Piece& piece) { return piece.range.offset < range.end(); })};
}

std::optional<Extent> Buffers::inOnePiece(const Range& range) const {
  if (range.bytes == 0) return Extent{};
  const std::span<const Piece> pieces = touching(range);
  if (pieces.size() != 1 || pieces[0].registered == nullptr) return std::nullopt;
  return Extent{pieces[0].at(range.offset), range.bytes, pieces[0].registered->inner};
}

void Buffers::gather(const Range& range, std::byte* to) const {
  for (const Piece& piece : touching(range)) {
    const Range common = piece.range.within(range);
    to = std::copy_n(piece.at(common.offset), common.bytes, to);
  }
}

void Buffers::scatter(const Range& range, const std::byte* from) const {
  for (const Piece& piece : touching(range)) {
    const Range common = piece.range.within(range);
    std::copy_n(from + (common.offset - range.offset), common.bytes, piece.at(common.offset));
  }
}

// NCCL registers its shared buffer several times, and frees it after the first deregistration. So a registration of
// the very same range counts as the same one. Those that only nest or overlap end independently.
bool Buffers::uses(const Registered& registered) const {
  return std::any_of(pieces_.begin(), pieces_.end(), [&](const Piece& piece) {
    if (piece.registered == nullptr) return registered.covers(piece.data, piece.range.bytes);
    const Memory& own = piece.registered->memory;
    return own.data == registered.memory.data && own.bytes == registered.memory.bytes;
  });
}

bool Buffers::overlapsOutOfPlace(const Buffers& other) const {
  for (const Piece& ours : pieces_) {
    for (const Piece& theirs : other.pieces_) {
      const bool overlap = ours.addresses().within(theirs.addresses()).bytes > 0;
      const bool inPlace =
          ours.addresses().offset - ours.range.offset == theirs.addresses().offset - theirs.range.offset;
      if (overlap && !inPlace) return true;
    }
  }
  return false;
}

}  // namespace weft::coll
