#define FMT_HEADER_ONLY
#include "base/text.h"

#include <sys/resource.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <system_error>

namespace weft::base {
namespace {

std::string softLimit(int resource, rlim_t unit) {
  rlimit limit{};
  if (getrlimit(resource, &limit) != 0) return "unknown";
  return limit.rlim_cur == RLIM_INFINITY ? "unlimited" : std::to_string(limit.rlim_cur / unit);
}

}  // namespace

std::string formatErased(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

std::string join(std::span<const std::string> items, std::string_view separator) {
  std::string joined;
  for (const std::string& item : items) {
    if (&item != items.data()) joined += separator;
    joined += item;
  }
  return joined;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::string lowercase(std::string_view text) {
  std::string lower(text);
  std::transform(lower.begin(), lower.end(), lower.begin(), [](unsigned char c) { return std::tolower(c); });
  return lower;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    if (const std::string_view piece = trim(text.substr(0, end)); !piece.empty()) pieces.push_back(piece);
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return pieces;
}

std::string printable(std::string_view text) {
  std::string safe(text);
  std::replace_if(
      safe.begin(), safe.end(), [](unsigned char c) { return c < ' ' || c > '~'; }, '?');
  return safe;
}

std::string explainErrno(int code) {
  std::string meaning = std::generic_category().message(code);
  switch (code) {
    case EMFILE:
      return base::format("{} (the descriptor limit RLIMIT_NOFILE is {}; raise it with `ulimit -n`)", meaning,
                          softLimit(RLIMIT_NOFILE, 1));
    case ENFILE:
      return meaning + " (raise the sysctl fs.file-max)";
    case ENOMEM:
      return base::format("{} (the locked memory limit RLIMIT_MEMLOCK, in KiB, is {}; raise it with `ulimit -l`)",
                          meaning, softLimit(RLIMIT_MEMLOCK, 1024));
    default:
      return meaning;
  }
}

}  // namespace weft::base
