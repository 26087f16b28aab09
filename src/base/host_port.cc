#include "base/host_port.h"

#include <algorithm>
#include <cctype>

#include "base/ip_address.h"
#include "base/parse.h"
#include "base/text.h"
#include "base/try.h"

namespace weft::base {
namespace {

bool isNumber(std::string_view text) { return text.find_first_not_of("0123456789") == std::string_view::npos; }

bool isIpv6(std::string_view text) {
  return text.find(':') != std::string_view::npos && IpAddress::parse(std::string(text.substr(0, text.find('%'))));
}

bool isHostName(std::string_view text) {
  constexpr size_t kLongestName = 255;
  const auto fits = [](unsigned char c) { return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_'; };
  return !isNumber(text) && text.size() <= kLongestName && std::ranges::all_of(text, fits);
}

// An error names `typed`, which `text` is or is part of.
Result<HostPort> parseAddress(std::string_view text, std::string_view typed, std::optional<uint16_t> defaultPort,
                              bool listens) {
  const bool isPort = listens && !text.empty() && isNumber(text);
  // "fd00::1:7500" may or may not end in a port, so an IPv6 address needs its brackets.
  const size_t colon = text.ends_with(']') ? std::string_view::npos : text.rfind(':');
  const bool hasPort = isPort || colon != std::string_view::npos;
  std::string_view host = isPort ? "" : text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  const bool isHost = isHostName(host) || (bracketed ? isIpv6(host) : listens && hasPort && host.empty());
  if (!isHost || (!hasPort && !defaultPort)) {
    return fail(Status::InvalidArgument, "{} is not HOST:PORT, such as node1:{} or [fd00::1]:{}", inQuotes(typed),
                defaultPort.value_or(7400), defaultPort.value_or(7400));
  }
  if (!hasPort) return HostPort{std::string(host), defaultPort.value_or(0)};
  const unsigned lowest = listens ? 0 : 1;
  const Result<uint64_t> port = parseCount(isPort ? text : text.substr(colon + 1), lowest, UINT16_MAX);
  if (!port) {
    return fail(Status::InvalidArgument, "the port in {} is not a number from {} to {}", inQuotes(typed), lowest,
                UINT16_MAX);
  }
  return HostPort{std::string(host), static_cast<uint16_t>(*port)};
}

}  // namespace

Result<HostPort> HostPort::parse(std::string_view text, std::optional<uint16_t> defaultPort) {
  return parseAddress(unquote(text), text, defaultPort, false);
}

Result<HostPort> HostPort::parseListener(std::string_view text, std::optional<uint16_t> defaultPort) {
  return parseAddress(unquote(text), text, defaultPort, true);
}

Result<std::vector<HostPort>> HostPort::parseList(std::string_view text, uint16_t defaultPort, size_t limit) {
  std::vector<HostPort> all;
  for (const std::string_view entry : splitList(text)) {
    // Brackets with a colon inside hold an IPv6 address.
    const bool isLiteral = entry.starts_with('[') && entry.find(':') < entry.find(']');
    const std::vector<std::string> names =
        isLiteral ? std::vector{std::string(entry)} : WEFT_TRY(expandRanges(entry, limit));
    for (const std::string& name : names) all.push_back(WEFT_TRY(parseAddress(name, entry, defaultPort, false)));
    if (all.size() > limit)
      return fail(Status::InvalidArgument, "with {}, there are more than {}", inQuotes(entry), limit);
  }
  return all;
}

std::string HostPort::text() const {
  return host.find(':') != std::string::npos ? base::format("[{}]:{}", host, port) : base::format("{}:{}", host, port);
}

}  // namespace weft::base
