#include "stats/segment.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/try.h"

namespace weft::stats {
namespace {

// Its layout never changes, so that any reader can find the version.
struct SegmentHeader {
  static constexpr size_t kBytes = 16;

  uint32_t version = 0;
  uint32_t bodyBytes = 0;
  uint64_t checksum = 0;

  static void fields(auto& self, auto& io) { io(self.version, self.bodyBytes, self.checksum); }
};

constexpr size_t kFirstBufferBytes = 4096;

uint64_t checksumOf(std::span<const std::byte> bytes) {
  constexpr uint64_t kOddMultiplier = 0x9E3779B97F4A7C15;
  uint64_t sum = bytes.size();
  for (size_t at = 0; at < bytes.size(); at += sizeof(uint64_t)) {
    uint64_t word = 0;
    std::memcpy(&word, &bytes[at], std::min(sizeof word, bytes.size() - at));
    sum = std::rotl((sum ^ word) * kOddMultiplier, 29);
  }
  return sum;
}

}  // namespace

std::span<const std::byte> encodeSegment(const Snapshot& snapshot, std::vector<std::byte>& buffer) {
  for (size_t size = std::max(buffer.size(), kFirstBufferBytes); size <= kMaxSegmentBytes; size *= 2) {
    buffer.resize(size);
    const std::span<std::byte> space = std::span(buffer).subspan(SegmentHeader::kBytes);
    base::Writer writer(space);
    writer(snapshot);
    if (!writer.ok()) continue;
    const std::span<const std::byte> body = space.first(space.size() - writer.rest().size());
    base::Writer{buffer}(SegmentHeader{kSnapshotVersion, static_cast<uint32_t>(body.size()), checksumOf(body)});
    return std::span(buffer).first(SegmentHeader::kBytes + body.size());
  }
  return {};
}

Result<Snapshot> decodeSegment(std::span<const std::byte> bytes) {
  base::Reader reader(bytes);
  const std::optional<SegmentHeader> header = reader.read<SegmentHeader>();
  if (!header || header->bodyBytes > reader.rest().size() ||
      header->checksum != checksumOf(reader.rest().first(header->bodyBytes))) {
    return failure(Status::RemoteError, "its counters are damaged");
  }
  if (header->version != kSnapshotVersion) {
    return fail(Status::InvalidUsage,
                "its counters are in format {}, and this program reads format {}; use the `weft` that "
                "came with its plugin",
                header->version, kSnapshotVersion);
  }
  std::optional<Snapshot> snapshot = base::Reader(reader.rest().first(header->bodyBytes)).read<Snapshot>();
  if (!snapshot) return failure(Status::InvalidArgument, "its counters are malformed");
  return *std::move(snapshot);
}

}  // namespace weft::stats
