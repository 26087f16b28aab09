#include "plugin/token_file.h"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <memory>

#include "base/text.h"
#include "base/try.h"

namespace weft::plugin {
namespace {

constexpr size_t kMaxTokenFileBytes = size_t{16} * 1024;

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

Result<coll::Tokens> readTokens(const base::Settings& settings) {
  if (!settings.token.empty()) return coll::Tokens{settings.token};
  if (settings.tokenFile.empty()) return coll::Tokens();
  const auto refuse = [&](const std::string& problem) {
    return fail(Status::InvalidUsage, "WEFT_TOKEN_FILE={} {}", base::printable(settings.tokenFile), problem);
  };
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(settings.tokenFile.c_str(), "re"), std::fclose);
  std::string text(kMaxTokenFileBytes + 1, '\0');
  text.resize(file ? std::fread(text.data(), 1, text.size(), file.get()) : 0);
  if (!file || std::ferror(file.get()) != 0) return refuse("cannot be read: " + base::explainErrno(errno));
  if (text.size() > kMaxTokenFileBytes) return refuse(base::format("holds more than {} bytes", kMaxTokenFileBytes));
  Result<coll::Tokens> tokens = parseTokenFile(text);
  if (!tokens) return refuse(tokens.error().message);
  return tokens;
}

bool canReloadTokens(const base::Settings& settings) {
  struct stat file {};
  if (!settings.token.empty() || settings.tokenFile.empty()) return false;
  return stat(settings.tokenFile.c_str(), &file) != 0 || S_ISREG(file.st_mode);
}

}  // namespace weft::plugin
