#include "base/parse.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/text.h"
#include "base/try.h"

namespace weft::base {
namespace {

struct Unit {
  std::string_view spellings;  // in lower case, with spaces between them
  double factor;
};

constexpr std::array<Unit, 7> kTimeUnits{{{"ns nsec", 1e-9},
                                          {"us usec µs", 1e-6},
                                          {"ms msec millisecond milliseconds", 1e-3},
                                          {"s sec secs second seconds", 1},
                                          {"m min mins minute minutes", 60},
                                          {"h hr hrs hour hours", 3600},
                                          {"d day days", 86400}}};
constexpr std::array<Unit, 5> kSizeUnits{{{"b byte bytes", 1},
                                          {"k kb ki kib", 0x1p10},
                                          {"m mb mi mib", 0x1p20},
                                          {"g gb gi gib", 0x1p30},
                                          {"t tb ti tib", 0x1p40}}};
constexpr std::array<Unit, 3> kRateUnits{
    {{"m mbit mbit/s mbps mb/s", 1e-3}, {"g gbit gbit/s gbps gb/s", 1}, {"t tbit tbit/s tbps tb/s", 1e3}}};

bool isDigit(char c) { return c >= '0' && c <= '9'; }

bool isOneOf(std::string_view word, std::string_view spellings) {
  return std::ranges::count(split(spellings, ' '), lowercase(word)) > 0;
}

// Takes a number and its unit from the front of `text`, and returns their product. `bare` stands for a missing unit.
std::optional<double> takeQuantity(std::string_view& text, std::span<const Unit> units, std::optional<double> bare) {
  if (text.empty() || (!isDigit(text.front()) && text.front() != '.')) return std::nullopt;
  double number = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc()) return std::nullopt;
  text = trim(text.substr(static_cast<size_t>(stop - text.data())));
  if (text.empty()) return bare ? std::optional(number * *bare) : std::nullopt;
  const std::string_view name = text.substr(0, text.find_first_of("0123456789 "));
  text = trim(text.substr(name.size()));
  const auto unit = std::ranges::find_if(units, [&](const Unit& it) { return isOneOf(name, it.spellings); });
  return unit == units.end() ? std::nullopt : std::optional(number * unit->factor);
}

std::optional<double> wholeQuantity(std::string_view text, std::span<const Unit> units) {
  const std::optional<double> quantity = takeQuantity(text, units, 1);
  return text.empty() ? quantity : std::nullopt;
}

std::optional<uint64_t> digitsOf(std::string_view text) {
  uint64_t number = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && stop == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

// The numbers of "01-04,07", each as wide as the first of its range. It stops at one more than `limit`.
std::optional<std::vector<std::string>> numbersOf(std::string_view ranges, size_t limit) {
  std::vector<std::string> numbers;
  for (const std::string_view range : split(ranges, ',')) {
    const size_t dash = range.find('-');
    const std::string_view first = trim(range.substr(0, dash));
    const std::optional<uint64_t> low = digitsOf(first);
    const std::optional<uint64_t> high = dash == std::string_view::npos ? low : digitsOf(trim(range.substr(dash + 1)));
    if (!low || !high || *low > *high) return std::nullopt;
    for (uint64_t step = 0; step <= *high - *low && numbers.size() <= limit; ++step) {
      numbers.push_back(base::format("{:0{}}", *low + step, first.size()));
    }
  }
  return numbers.empty() ? std::nullopt : std::optional(numbers);
}

// The fewest insertions, deletions, replacements and swaps of neighbours that turn one text into the other.
size_t editDistance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), size_t{0});
  std::vector<size_t> above = row;
  for (size_t i = 1; i <= from.size(); ++i) {
    const std::vector<size_t> twoAbove = std::exchange(above, row);
    row[0] = i;
    for (size_t j = 1; j <= to.size(); ++j) {
      row[j] = std::min({above[j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1), above[j] + 1, row[j - 1] + 1});
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1]) {
        row[j] = std::min(row[j], twoAbove[j - 2] + 1);
      }
    }
  }
  return row.back();
}

template <class... Args>
tl::unexpected<Error> refuseText(std::string_view text, fmt::format_string<Args...> why, Args&&... arguments) {
  return fail(Status::InvalidArgument, "{} {}", inQuotes(text), base::format(why, std::forward<Args>(arguments)...));
}

}  // namespace

std::string inQuotes(std::string_view text) {
  constexpr size_t kLongest = 120;  // NCCL cuts a line at 1 KiB, and the reason comes after this
  return base::format("'{}{}'", printable(text.substr(0, kLongest)), text.size() > kLongest ? "..." : "");
}

std::string_view unquote(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kQuotes{
      {{"\"", "\""}, {"'", "'"}, {"“", "”"}, {"‘", "’"}}};
  text = trim(text);
  for (const auto& [open, close] : kQuotes) {
    const size_t end = text.starts_with(open) ? text.find(close, open.size()) : std::string_view::npos;
    if (end != std::string_view::npos && text.substr(end) == close)
      return trim(text.substr(0, end).substr(open.size()));
  }
  return text;
}

std::vector<std::string_view> splitList(std::string_view text) {
  constexpr std::string_view kSeparators = ",; \t\r\n\"'";
  text = unquote(text);
  std::vector<std::string_view> entries;
  size_t start = 0;
  bool inBrackets = false;
  for (size_t at = 0; at <= text.size(); ++at) {
    if (at < text.size()) {
      if (text[at] == '[' || text[at] == ']') inBrackets = text[at] == '[';
      if (inBrackets || kSeparators.find(text[at]) == std::string_view::npos) continue;
    }
    if (at > start) entries.push_back(text.substr(start, at - start));
    start = at + 1;
  }
  return entries;
}

Result<std::vector<std::string>> expandRanges(std::string_view pattern, size_t limit) {
  constexpr size_t kLongestPattern = 16384;
  if (pattern.size() > kLongestPattern) return refuseText(pattern, "is longer than {} characters", kLongestPattern);
  std::vector<std::string> names{""};
  std::string_view rest = pattern;
  for (size_t open = 0; (open = rest.find('[')) != std::string_view::npos;) {
    const size_t close = rest.find(']', open);
    const auto numbers =
        close == std::string_view::npos ? std::nullopt : numbersOf(rest.substr(open + 1, close - open - 1), limit);
    if (!numbers) return refuseText(pattern, "has a bad range; write one like node[2-4] or node[01-08,12]");
    if (names.size() * numbers->size() > limit) return refuseText(pattern, "stands for more than {} names", limit);
    for (const std::string& front : std::exchange(names, {})) {
      for (const std::string& number : *numbers)
        names.push_back(base::format("{}{}{}", front, rest.substr(0, open), number));
    }
    rest.remove_prefix(close + 1);
  }
  for (std::string& name : names) name += rest;
  return names;
}

std::optional<bool> parseSwitch(std::string_view text) {
  if (isOneOf(unquote(text), "on yes y true 1 enable enabled")) return true;
  if (isOneOf(unquote(text), "off no n false 0 disable disabled none")) return false;
  return std::nullopt;
}

Result<uint64_t> parseCount(std::string_view text, uint64_t lowest, uint64_t highest) {
  const std::optional<uint64_t> count = digitsOf(unquote(text));
  if (count && *count >= lowest && *count <= highest) return *count;
  return refuseText(text, "is not a whole number from {} to {}", lowest, highest);
}

Result<uint64_t> parsePercent(std::string_view text) {
  std::string_view number = unquote(text);
  if (number.ends_with('%')) number.remove_suffix(1);
  const Result<uint64_t> percent = parseCount(number, 0, 100);
  return percent ? percent : refuseText(text, "is not a whole number from 0 to 100, such as 80 or 80%");
}

Result<Duration> parseDuration(std::string_view text, Duration lowest, Duration highest, Duration unit) {
  std::string_view rest = unquote(text);
  std::optional<double> seconds = takeQuantity(rest, kTimeUnits, unit.count());
  while (seconds && !rest.empty()) {
    const std::optional<double> more = takeQuantity(rest, kTimeUnits, std::nullopt);
    seconds = more ? std::optional(*seconds + *more) : std::nullopt;
  }
  if (seconds && *seconds >= lowest.count() && *seconds <= highest.count()) return Duration(*seconds);
  return refuseText(text, "is not a number of seconds from {} to {}, or such a time as 500ms, 30s or 5m",
                    lowest.count(), highest.count());
}

Result<size_t> parseSize(std::string_view text, size_t lowest, size_t highest) {
  const std::optional<double> bytes = wholeQuantity(unquote(text), kSizeUnits);
  // A fraction of a unit is rounded to whole bytes. A fraction of a byte is a slip, such as a missing unit.
  const bool countsBytes = text.substr(0, text.find_first_of("bB")).find_first_of("kKmMgGtT") == std::string_view::npos;
  if (!bytes || (countsBytes && text.find('.') != std::string_view::npos)) {
    return refuseText(text, "is not a size; write a whole number of bytes, or such as 64K, 1.5M or 4GB");
  }
  const double whole = std::round(*bytes);
  if (whole < static_cast<double>(lowest) || whole > static_cast<double>(highest) || whole > 0x1p53) {
    return fail(Status::InvalidArgument, "the size {} is not between {} and {}", inQuotes(text), formatSize(lowest),
                formatSize(highest));
  }
  return static_cast<size_t>(whole);
}

Result<std::vector<size_t>> parseSizes(std::string_view list, size_t highest) {
  std::vector<std::string_view> entries;
  for (const std::string_view word : splitList(list)) {
    // In "8 KiB", the space does not end the entry.
    const std::string_view last = entries.empty() ? "" : entries.back();
    const bool isUnit = !last.empty() && isDigit(last.back()) && !isDigit(word.front()) && word.front() != '.' &&
                        trim({last.data() + last.size(), word.data()}).empty();
    if (isUnit) entries.pop_back();
    entries.emplace_back(isUnit ? last.data() : word.data(), word.data() + word.size());
  }
  if (entries.empty()) return fail(Status::InvalidArgument, "the list of sizes is empty; write one like 8,64K,1M");
  std::vector<size_t> sizes;
  sizes.reserve(entries.size());
  for (const std::string_view entry : entries) sizes.push_back(WEFT_TRY(parseSize(entry, 1, highest)));
  return sizes;
}

std::string formatSize(size_t bytes) {
  constexpr std::array kNames{"B", "KiB", "MiB", "GiB", "TiB"};
  size_t unit = 0;
  for (; bytes > 0 && bytes % 1024 == 0 && unit + 1 < kNames.size(); ++unit) bytes /= 1024;
  return base::format("{} {}", bytes, kNames.at(unit));
}

Result<double> parseGbit(std::string_view text) {
  constexpr double kMostGbit = 100000;
  const bool countsBytes = text.find("B/") != std::string_view::npos || text.find("Bp") != std::string_view::npos;
  const std::optional<double> gbit = wholeQuantity(unquote(text), kRateUnits);
  if (gbit && !countsBytes && *gbit > 0 && *gbit <= kMostGbit) return *gbit;
  return refuseText(text, "is not a number of Gbit/s above 0, such as 350, 0.5 or 500Mbit/s");
}

std::string_view nearestWord(std::string_view typed, std::span<const std::string> words) {
  const auto distanceTo = [lower = lowercase(typed)](const std::string& word) {
    return editDistance(lower, lowercase(word));
  };
  const auto nearest = std::ranges::min_element(words, {}, distanceTo);
  return nearest != words.end() && distanceTo(*nearest) <= nearest->size() / 3 ? *nearest : std::string_view();
}

}  // namespace weft::base
