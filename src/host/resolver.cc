#include "host/resolver.h"

#include <netdb.h>

#include <algorithm>
#include <memory>

#include "base/socket_address.h"
#include "base/text.h"

namespace weft::host {

Result<std::vector<base::IpAddress>> resolve(const std::string& host) {
  addrinfo* first = nullptr;
  if (const int code = getaddrinfo(host.c_str(), nullptr, nullptr, &first); code != 0) {
    return failure(Status::InvalidArgument, base::format("cannot resolve '{}': {}", host, gai_strerror(code)));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> list(first, freeaddrinfo);
  std::vector<base::IpAddress> addresses;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    const auto address = base::SocketAddress::read(entry->ai_addr, entry->ai_addrlen);
    if (address && std::count(addresses.begin(), addresses.end(), address->ip()) == 0)
      addresses.push_back(address->ip());
  }
  return addresses;
}

}  // namespace weft::host
