// Numbers as people read them, and the statistics of samples.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/parse.h"

namespace weft::cli {

// Decimal digits and nothing else.
std::optional<uint64_t> parseUnsigned(std::string_view text);

using base::formatSize;
// With three significant digits or more, and never an exponent.
std::string formatFigure(double value);

// "1 host", "2 hosts".
std::string counted(size_t count, std::string_view noun);
// The first few, and how many more there are.
std::string listOfSome(std::vector<std::string> names);

// Both need at least one sample.
double median(std::vector<double> samples);
double mean(std::span<const double> samples);

}  // namespace weft::cli
