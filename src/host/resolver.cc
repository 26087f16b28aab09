#include "host/resolver.h"

#include <netdb.h>
#include <netinet/in.h>

#include <algorithm>
#include <memory>

#include "base/try.h"

namespace weft::host {

Result<std::vector<base::SocketAddress>> resolve(const std::string& host, uint16_t port) {
  addrinfo* first = nullptr;
  if (const int code = getaddrinfo(host.c_str(), nullptr, nullptr, &first); code != 0) {
    return fail(Status::InvalidArgument, "cannot resolve '{}': {}", host, gai_strerror(code));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> list(first, freeaddrinfo);
  std::vector<base::SocketAddress> addresses;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    const auto address = base::SocketAddress::read(entry->ai_addr, entry->ai_addrlen);
    const auto isRepeat = [&](const base::SocketAddress& known) { return known.ip() == address->ip(); };
    if (!address || std::any_of(addresses.begin(), addresses.end(), isRepeat)) continue;
    const bool isV6 = address->family() == AF_INET6;
    addresses.emplace_back(address->ip(), port,
                           isV6 ? reinterpret_cast<sockaddr_in6*>(entry->ai_addr)->sin6_scope_id : 0);
  }
  if (addresses.empty()) return fail(Status::InvalidArgument, "'{}' has no IP address", host);
  return addresses;
}

Result<std::vector<base::IpAddress>> resolve(const std::string& host) {
  const auto found = WEFT_TRY(resolve(host, 0));
  std::vector<base::IpAddress> addresses;
  addresses.reserve(found.size());
  for (const base::SocketAddress& address : found) addresses.push_back(address.ip());
  return addresses;
}

}  // namespace weft::host
