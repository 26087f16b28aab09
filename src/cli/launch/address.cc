#include "cli/launch/address.h"

#include "base/host_port.h"
#include "base/text.h"

namespace weft::cli {

Result<Address> Address::parse(std::string_view text) {
  const Result<base::HostPort> parsed = base::HostPort::parse(text);
  if (!parsed) return failure(parsed.error());
  return Address{{parsed->host}, parsed->port};
}

std::string Address::text() const {
  std::vector<std::string> forms;
  forms.reserve(hosts.size());
  for (const std::string& host : hosts) forms.push_back(base::HostPort{host, port}.text());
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
