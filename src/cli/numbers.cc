#include "cli/numbers.h"

#include <algorithm>
#include <charconv>
#include <numeric>

#include "base/text.h"

namespace weft::cli {

std::optional<uint64_t> parseUnsigned(std::string_view text) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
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

std::string listOfSome(std::vector<std::string> names) {
  constexpr size_t kMostNamed = 8;
  if (names.size() > kMostNamed) {
    names[kMostNamed] = base::format("and {} more", names.size() - kMostNamed);
    names.resize(kMostNamed + 1);
  }
  return base::join(names);
}

double median(std::vector<double> samples) {
  std::sort(samples.begin(), samples.end());
  return (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
}

double mean(std::span<const double> samples) {
  return std::accumulate(samples.begin(), samples.end(), 0.0) / static_cast<double>(samples.size());
}

}  // namespace weft::cli
