// Values as people type them, for settings and flags alike. Letter case, spaces and enclosing quotes do not matter.
// An error quotes the text, and says what would be right.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weft/status.h"

namespace weft::base {

// For a message: in quotes, printable, and cut short if it is very long.
std::string inQuotes(std::string_view text);

// Without surrounding spaces and quotes. Quotes reach us from files of variables, which no shell has read.
std::string_view unquote(std::string_view text);

// The entries between commas, spaces and quotes. A comma in brackets, as in "node[1,4]", belongs to its entry.
std::vector<std::string_view> splitList(std::string_view text);

// The names that Slurm's "rack[1-2]n[01-04,07]" stands for, in order. More than `limit` of them is an error.
Result<std::vector<std::string>> expandRanges(std::string_view pattern, size_t limit);

// on, yes, true or 1, and their opposites.
std::optional<bool> parseSwitch(std::string_view text);

Result<uint64_t> parseCount(std::string_view text, uint64_t lowest, uint64_t highest);
// A whole number up to 100, with or without its sign.
Result<uint64_t> parsePercent(std::string_view text);

// Such as "30s", "500 ms" or "1h30m". A bare number counts in `unit`.
using Duration = std::chrono::duration<double>;
Result<Duration> parseDuration(std::string_view text, Duration lowest, Duration highest,
                               Duration unit = std::chrono::seconds(1));

// Such as "8", "64K", "4GB", "4Gi" or "1.5 GiB". K, M, G and T are powers of 1024, however they are spelt.
Result<size_t> parseSize(std::string_view text, size_t lowest, size_t highest);
// A list of them, each from 1 to `highest`.
Result<std::vector<size_t>> parseSizes(std::string_view list, size_t highest);
// In the largest unit that keeps it exact: "64 KiB", "1025 B".
std::string formatSize(size_t bytes);

// In Gbit/s, from such as "350", "400G", "400Gbps" or "500 Mbit/s".
Result<double> parseGbit(std::string_view text);

// The one of `words` that `typed` is most likely a slip for. Empty if none is near.
std::string_view nearestWord(std::string_view typed, std::span<const std::string> words);

}  // namespace weft::base
