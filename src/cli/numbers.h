// Numbers as people type and read them, and the statistics of samples.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "weft/status.h"

namespace weft::cli {

// Decimal digits and nothing else.
std::optional<uint64_t> parseUnsigned(std::string_view text);

// Such as "8", "64K" or "1MiB". K, M, G and T are powers of 1024.
Result<size_t> parseSize(std::string_view text, size_t lowest, size_t limit);
// A comma-separated list of them, each from 1 to `limit`.
Result<std::vector<size_t>> parseSizes(std::string_view list, size_t limit);
// In the largest unit that keeps it exact: "64 KiB", "1025 B".
std::string formatSize(size_t bytes);
// With three significant digits or more, and never an exponent.
std::string formatFigure(double value);

// "1 host", "2 hosts".
std::string counted(size_t count, std::string_view noun);

// Both need at least one sample.
double median(std::vector<double> samples);
double mean(std::span<const double> samples);

}  // namespace weft::cli
