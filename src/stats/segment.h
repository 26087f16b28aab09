// The stats segment: a memfd that holds one encoded Snapshot. The writer overwrites it in place and takes no lock, so a
// reader relies on a checksum to detect a torn read.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "stats/snapshot.h"
#include "weft/status.h"

namespace weft::stats {

inline constexpr const char* kSegmentName = "weft-stats";
inline constexpr size_t kMaxSegmentBytes = size_t{16} << 20;

// Returns the used part of `buffer`, which grows as needed; empty if the snapshot is too large.
std::span<const std::byte> encodeSegment(const Snapshot& snapshot, std::vector<std::byte>& buffer);
// Safe on any bytes, and ignores those after the snapshot. RemoteError means a bad checksum: reading again may help.
Result<Snapshot> decodeSegment(std::span<const std::byte> bytes);

}  // namespace weft::stats
