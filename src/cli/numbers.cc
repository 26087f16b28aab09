#include "cli/numbers.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <numeric>

#include "base/try.h"

namespace weft::cli {
namespace {

struct Unit {
  std::string_view name;
  size_t bytes;
};
constexpr std::array<Unit, 5> kUnits{
    {{"TiB", size_t{1} << 40}, {"GiB", 1U << 30}, {"MiB", 1U << 20}, {"KiB", 1U << 10}, {"B", 1}}};

std::optional<size_t> unitBytes(std::string_view suffix) {
  if (suffix.empty()) return 1;
  const std::string typed = base::lowercase(suffix);
  for (const Unit& unit : kUnits) {
    const std::string name = base::lowercase(unit.name);
    if (typed == name || typed == name.substr(0, 1)) return unit.bytes;
  }
  return std::nullopt;
}

}  // namespace

std::optional<uint64_t> parseUnsigned(std::string_view text) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

Result<size_t> parseSize(std::string_view text, size_t lowest, size_t limit) {
  const size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
  const auto count = parseUnsigned(text.substr(0, digits));
  const auto unit = unitBytes(base::trim(text.substr(digits)));
  if (!count || !unit) {
    return fail(Status::InvalidArgument, "'{}' is not a size; write a whole number, optionally with K, M or G", text);
  }
  if (*count > limit / *unit || *count * *unit < lowest) {
    return fail(Status::InvalidArgument, "the size '{}' is not between {} and {}", text, formatSize(lowest),
                formatSize(limit));
  }
  return *count * *unit;
}

Result<std::vector<size_t>> parseSizes(std::string_view list, size_t limit) {
  std::vector<size_t> sizes;
  for (const std::string_view text : base::split(list, ',')) sizes.push_back(WEFT_TRY(parseSize(text, 1, limit)));
  if (sizes.empty()) return fail(Status::InvalidArgument, "the list of sizes is empty; write one like 8,64K,1M");
  return sizes;
}

std::string formatSize(size_t bytes) {
  for (const Unit& unit : kUnits) {
    if (bytes >= unit.bytes && bytes % unit.bytes == 0) return base::format("{} {}", bytes / unit.bytes, unit.name);
  }
  return "0 B";
}

std::string formatFigure(double value) {
  constexpr int kMostDecimals = 9;
  int decimals = 0;
  double shifted = value;
  for (; shifted > 0 && shifted < 100 && decimals < kMostDecimals; ++decimals) shifted *= 10;
  return base::format("{:.{}f}", value, decimals);
}

std::string counted(size_t count, std::string_view noun) {
  return base::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

double median(std::vector<double> samples) {
  std::sort(samples.begin(), samples.end());
  return (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
}

double mean(std::span<const double> samples) {
  return std::accumulate(samples.begin(), samples.end(), 0.0) / static_cast<double>(samples.size());
}

}  // namespace weft::cli
