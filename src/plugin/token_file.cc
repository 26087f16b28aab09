#include "plugin/token_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/text.h"
#include "base/try.h"

namespace weft::plugin {
namespace {

constexpr size_t kMaxTokenFileBytes = size_t{16} * 1024;
constexpr const char* kThreadName = "weft-token";
constexpr const char* kStalled = "cannot be read: its file system, or the writer of its pipe, does not answer";
constexpr const char* kNotReloadable =
    "only a regular file named by WEFT_TOKEN_FILE, with WEFT_TOKEN unset, can be read again";

// The line, or what it assigns to WEFT_TOKEN. Nothing if it sets another variable; base64 that ends in "=" does not.
std::optional<std::string_view> tokenIn(std::string_view line) {
  std::string_view rest = line.starts_with("export ") ? base::trim(line.substr(line.find(' '))) : line;
  const std::string_view name = rest.substr(0, rest.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"));
  rest = base::trim(rest.substr(name.size()));
  if (name.empty() || !rest.starts_with('=')) return line;
  if (name == "WEFT_TOKEN") return base::trim(rest.substr(1));
  return rest.find_first_not_of('=') == std::string_view::npos ? std::optional(line) : std::nullopt;
}

std::string_view withoutQuotesOrComment(std::string_view value) {
  if (value.starts_with('"') || value.starts_with('\'')) {
    const size_t closing = value.find(value.front(), 1);
    const std::string_view after = base::trim(value.substr(closing + 1));
    if (closing != std::string_view::npos && (after.empty() || after.starts_with('#')))
      return value.substr(1, closing - 1);
  }
  return base::trim(value.substr(0, std::min(value.find(" #"), value.find("\t#"))));
}

Result<coll::Tokens> refuseFile(const std::string& path, const std::string& problem) {
  return fail(Status::InvalidUsage, "WEFT_TOKEN_FILE={} {}", base::printable(path), problem);
}

// Without stdio, since `exit` waits for a FILE that another thread is reading.
Result<coll::Tokens> readTokenFile(const std::string& path) {
  std::string text(kMaxTokenFileBytes + 1, '\0');
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return refuseFile(path, "cannot be read: " + base::explainErrno(errno));
  size_t filled = 0;
  ssize_t count = 0;
  while ((count = read(file, text.data() + filled, text.size() - filled)) > 0) filled += static_cast<size_t>(count);
  const int error = errno;
  close(file);
  if (count < 0) return refuseFile(path, "cannot be read: " + base::explainErrno(error));
  if (filled > kMaxTokenFileBytes)
    return refuseFile(path, base::format("holds more than {} bytes", kMaxTokenFileBytes));
  text.resize(filled);
  Result<coll::Tokens> tokens = parseTokenFile(text);
  if (!tokens) return refuseFile(path, tokens.error().message);
  return tokens;
}

}  // namespace

Result<coll::Tokens> parseTokenFile(std::string_view text) {
  const auto refuse = [](std::string problem) { return failure(Status::InvalidUsage, std::move(problem)); };
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF") || text.find('\0') != std::string_view::npos) {
    return refuse("is UTF-16 or binary; save it as UTF-8 text");
  }
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  if (base::trim(text).empty()) return refuse("is empty");

  coll::Tokens tokens;
  for (const std::string_view line : base::split(text, '\n')) {
    const std::optional<std::string_view> value = line.starts_with('#') ? std::nullopt : tokenIn(line);
    const std::string_view token = withoutQuotesOrComment(value.value_or(""));
    if (token.size() > base::kMaxTokenBytes)
      return refuse(base::format("holds more than {} bytes in a token", base::kMaxTokenBytes));
    if (!token.empty()) tokens.emplace_back(token);
  }
  if (tokens.empty())
    return refuse("holds no token, only comments or variables; put a token that looks like one in quotes");
  if (tokens.size() > coll::kMaxProofs) {
    return refuse(
        base::format("holds {} tokens; it may hold one, or two during a rotation, each on one line", tokens.size()));
  }
  return tokens;
}

Result<coll::Tokens> readTokens(const base::Settings& settings, fabric::Time patience) {
  if (!settings.token.empty()) return coll::Tokens{settings.token};
  if (settings.tokenFile.empty()) return coll::Tokens();
  host::BlockingCall<coll::Tokens> reading(kThreadName, [path = settings.tokenFile] { return readTokenFile(path); });
  return reading.await(patience).value_or(refuseFile(settings.tokenFile, kStalled));
}

Result<coll::Tokens> TokenReloader::reload(fabric::Time patience) {
  if (path_.empty()) return failure(Status::InvalidUsage, kNotReloadable);
  // A mount that is only slow then gives each result one call late.
  std::optional<Result<coll::Tokens>> earlier;
  if (reading_) earlier = reading_->await({});
  if (reading_ && !earlier) return refuseFile(path_, kStalled);
  reading_.emplace(kThreadName, [path = path_]() -> Result<coll::Tokens> {
    struct stat file {};
    if (stat(path.c_str(), &file) == 0 && !S_ISREG(file.st_mode)) return failure(Status::InvalidUsage, kNotReloadable);
    return readTokenFile(path);
  });
  const std::optional<Result<coll::Tokens>> tokens = reading_->await(patience);
  if (tokens) reading_.reset();
  return tokens.value_or(earlier.value_or(refuseFile(path_, kStalled)));
}

}  // namespace weft::plugin
