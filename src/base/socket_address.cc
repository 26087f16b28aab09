#include "base/socket_address.h"

#include <netinet/in.h>

#include <algorithm>
#include <cstring>

namespace weft::base {

SocketAddress::SocketAddress(const IpAddress& ip, uint16_t port, unsigned scope) : ip_(ip), port_(port) {
  if (ip.family == IpAddress::Family::V4) {
    sockaddr_in v4{};
    v4.sin_family = AF_INET;
    v4.sin_port = htons(port);
    std::memcpy(&v4.sin_addr, ip.bytes.data(), sizeof v4.sin_addr);
    std::memcpy(&storage_, &v4, sizeof v4);
  } else if (ip.family == IpAddress::Family::V6) {
    sockaddr_in6 v6{};
    v6.sin6_family = AF_INET6;
    v6.sin6_port = htons(port);
    v6.sin6_scope_id = ip.isLinkLocal() ? scope : 0;
    std::memcpy(&v6.sin6_addr, ip.bytes.data(), sizeof v6.sin6_addr);
    std::memcpy(&storage_, &v6, sizeof v6);
  }
}

std::optional<SocketAddress> SocketAddress::read(const void* bytes, size_t size) {
  if (bytes == nullptr) return std::nullopt;
  sockaddr_in v4{};
  sockaddr_in6 v6{};
  std::memcpy(&v4, bytes, std::min(size, sizeof v4));
  if (v4.sin_family == AF_INET && size >= sizeof v4) {
    IpAddress ip{IpAddress::Family::V4};
    std::memcpy(ip.bytes.data(), &v4.sin_addr, sizeof v4.sin_addr);
    return SocketAddress(ip, ntohs(v4.sin_port));
  }
  if (v4.sin_family == AF_INET6 && size >= sizeof v6) {
    std::memcpy(&v6, bytes, sizeof v6);
    IpAddress ip{IpAddress::Family::V6};
    std::memcpy(ip.bytes.data(), &v6.sin6_addr, sizeof v6.sin6_addr);
    return SocketAddress(ip, ntohs(v6.sin6_port));
  }
  return std::nullopt;
}

std::optional<SocketAddress> SocketAddress::boundTo(int socket) {
  sockaddr_storage name{};
  socklen_t size = sizeof name;
  if (getsockname(socket, reinterpret_cast<sockaddr*>(&name), &size) != 0) return std::nullopt;
  return read(&name, size);
}

socklen_t SocketAddress::size() const { return family() == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6); }

}  // namespace weft::base
