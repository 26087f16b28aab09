#include "coll/rank/user_buffers.h"

#include <algorithm>

#include "base/try.h"

namespace weft::coll {

bool UserRegistration::covers(const std::byte* data, size_t bytes) const {
  const Range wanted{reinterpret_cast<uintptr_t>(data), bytes};
  return wanted.intersect({reinterpret_cast<uintptr_t>(memory.data), memory.bytes}) == wanted;
}

Result<void> UserBuffers::assign(Owner comm, const Range& range, std::span<const Extent> extents) {
  pieces_.clear();
  uint64_t offset = range.offset;
  for (const Extent& extent : extents) {
    const uint64_t bytes = std::min<uint64_t>(extent.bytes, range.end() - offset);
    if (bytes == 0) continue;
    if (extent.data == nullptr) return failure(Status::InvalidArgument, "is a null pointer");
    const auto* registration = static_cast<const UserRegistration*>(extent.registration);
    const bool usable =
        registration != nullptr && registration->comm == comm && registration->covers(extent.data, bytes);
    if (registration != nullptr && registration->memory.kind != MemoryKind::Host && !(usable && bytes == range.bytes)) {
      return failure(Status::InvalidArgument, "is GPU memory, and so must be one part that this comm has registered");
    }
    pieces_.push_back({{offset, bytes},
                       extent.data,
                       usable ? registration->memory : Memory{},
                       usable ? registration->inner : nullptr});
    offset += bytes;
  }
  if (offset == range.end()) return {};
  return fail(Status::InvalidArgument, "has only {} of {} bytes", offset - range.offset, range.bytes);
}

bool UserBuffers::onGpu() const { return !pieces_.empty() && pieces_[0].registered.kind != MemoryKind::Host; }

std::span<const UserBuffers::Piece> UserBuffers::piecesOver(const Range& range) const {
  const auto first = std::partition_point(pieces_.begin(), pieces_.end(),
                                          [&](const Piece& piece) { return piece.range.end() <= range.offset; });
  return {first, std::partition_point(first, pieces_.end(),
                                      [&](const Piece& piece) { return piece.range.offset < range.end(); })};
}

std::optional<Extent> UserBuffers::asOneExtent(const Range& range) const {
  if (range.bytes == 0) return Extent{};
  const std::span<const Piece> pieces = piecesOver(range);
  if (pieces.size() != 1 || pieces[0].inner == nullptr) return std::nullopt;
  return Extent{pieces[0].at(range.offset), range.bytes, pieces[0].inner};
}

void UserBuffers::gather(const Range& range, std::byte* to) const {
  for (const Piece& piece : piecesOver(range)) {
    const Range common = piece.range.intersect(range);
    to = std::copy_n(piece.at(common.offset), common.bytes, to);
  }
}

void UserBuffers::scatter(const Range& range, const std::byte* from) const {
  for (const Piece& piece : piecesOver(range)) {
    const Range common = piece.range.intersect(range);
    std::copy_n(from + (common.offset - range.offset), common.bytes, piece.at(common.offset));
  }
}

// NCCL registers its shared buffer several times, and frees it after the first deregistration. So a registration of
// the very same range counts as the same one. Those that only nest or overlap end independently.
bool UserBuffers::uses(const UserRegistration& registration) const {
  return std::any_of(pieces_.begin(), pieces_.end(), [&](const Piece& piece) {
    if (piece.inner == nullptr) return registration.covers(piece.data, piece.range.bytes);
    return piece.registered.data == registration.memory.data && piece.registered.bytes == registration.memory.bytes;
  });
}

bool UserBuffers::overlapsOutOfPlace(const UserBuffers& other) const {
  for (const Piece& ours : pieces_) {
    for (const Piece& theirs : other.pieces_) {
      const bool overlap = ours.addresses().intersect(theirs.addresses()).bytes > 0;
      const bool inPlace =
          ours.addresses().offset - ours.range.offset == theirs.addresses().offset - theirs.range.offset;
      if (overlap && !inPlace) return true;
    }
  }
  return false;
}

}  // namespace weft::coll
