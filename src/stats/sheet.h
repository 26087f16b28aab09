// A snapshot as the bytes of a file. The writer overwrites it in place and takes no lock, so a checksum tells a reader
// whether it has seen one whole snapshot.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "stats/snapshot.h"
#include "weft/status.h"

namespace weft::stats {

// Of the memfd that holds it.
inline constexpr const char* kSheetName = "weft-stats";
inline constexpr size_t kMaxSheetBytes = size_t{16} << 20;

// Returns the used part of `buffer`, which grows as needed; empty if the snapshot is too large.
std::span<const std::byte> encodeSheet(const Snapshot& snapshot, std::vector<std::byte>& buffer);
// Takes any bytes, and ignores what follows the sheet. After a RemoteError, reading again may help.
Result<Snapshot> decodeSheet(std::span<const std::byte> bytes);

}  // namespace weft::stats
