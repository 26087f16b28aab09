#include "base/host_port.h"

#include <charconv>

#include "base/text.h"
#include "base/try.h"

namespace weft::base {

Result<HostPort> HostPort::parse(std::string_view text, uint16_t lowestPort) {
  const size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  const bool ambiguous = !bracketed && host.find_first_of(":[]") != std::string_view::npos;
  if (colon == std::string_view::npos || host.empty() || ambiguous) {
    return fail(Status::InvalidArgument, "'{}' is not HOST:PORT, such as node1:7400 or [fd00::1]:7400", text);
  }
  uint16_t port = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data() + colon + 1, end, port);
  if (error != std::errc() || stop != end || port < lowestPort) {
    return fail(Status::InvalidArgument, "the port in '{}' is not a number from {} to {}", text, lowestPort,
                UINT16_MAX);
  }
  return HostPort{std::string(host), port};
}

std::string HostPort::text() const {
  return host.find(':') != std::string::npos ? base::format("[{}]:{}", host, port) : base::format("{}:{}", host, port);
}

}  // namespace weft::base
