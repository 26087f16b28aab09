#include "cli/launch/address.h"

#include "cli/numbers.h"
#include "cli/try.h"

namespace weft::cli {
namespace {

std::string_view withoutBrackets(std::string_view host) {
  return host.starts_with('[') && host.ends_with(']') ? host.substr(1, host.size() - 2) : host;
}

}  // namespace

Result<Address> Address::parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  const std::string_view written = text.substr(0, colon);
  const std::string_view host = withoutBrackets(written);
  const bool ambiguous = host == written && host.find_first_of(":[]") != std::string_view::npos;
  if (colon == std::string_view::npos || host.empty() || ambiguous) {
    return fail(Status::InvalidArgument, "'{}' is not HOST:PORT, such as node1:7400 or [fd00::1]:7400", text);
  }
  const auto port = parseUnsigned(text.substr(colon + 1));
  if (!port || *port == 0 || *port > UINT16_MAX) {
    return fail(Status::InvalidArgument, "the port in '{}' is not a number from 1 to {}", text, UINT16_MAX);
  }
  return Address{{std::string(host)}, static_cast<uint16_t>(*port)};
}

std::string Address::text() const {
  std::vector<std::string> forms;
  forms.reserve(hosts.size());
  for (const std::string& host : hosts) {
    const bool ipv6 = host.find(':') != std::string::npos;
    forms.push_back(ipv6 ? base::format("[{}]:{}", host, port) : base::format("{}:{}", host, port));
  }
  return base::join(forms, " or ");
}

std::string firstSlurmHost(std::string_view nodeList) {
  enum class Place : uint8_t { Name, FirstNumber, RestOfRange };
  Place place = Place::Name;
  std::string host;
  for (const char c : nodeList) {
    if (place == Place::Name && c == ',') break;
    if (c == '[' || c == ']') {
      place = c == '[' ? Place::FirstNumber : Place::Name;
    } else if (place == Place::FirstNumber && (c == '-' || c == ',')) {
      place = Place::RestOfRange;
    } else if (place != Place::RestOfRange) {
      host += c;
    }
  }
  return host;
}

std::vector<std::string> hostsInOpenMpiUri(std::string_view uri) {
  constexpr std::string_view kAfterScheme = "://";
  std::vector<std::string> hosts;
  for (std::string_view contact : base::split(uri, ';')) {
    const size_t scheme = contact.find(kAfterScheme);
    if (!contact.starts_with("tcp") || scheme == std::string_view::npos) continue;
    contact.remove_prefix(scheme + kAfterScheme.size());
    for (std::string_view host : base::split(contact.substr(0, contact.rfind(':')), ',')) {
      if (host.starts_with('[')) host.remove_prefix(1);
      if (host.ends_with(']')) host.remove_suffix(1);
      hosts.emplace_back(host);
    }
  }
  return hosts;
}

}  // namespace weft::cli
