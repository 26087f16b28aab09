#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <optional>

#include "base/ip_address.h"

namespace weft::base {

// An IP address and a port in the form that the kernel takes.
class SocketAddress {
 public:
  // `scope` is an interface's index, and is kept only for an IPv6 link-local address.
  SocketAddress(const IpAddress& ip, uint16_t port, unsigned scope = 0);

  // Null unless the bytes hold a whole sockaddr_in or sockaddr_in6. Drops the scope, which is local to its host.
  static std::optional<SocketAddress> read(const void* bytes, size_t size);
  // Null unless `socket` is an IP socket.
  static std::optional<SocketAddress> boundTo(int socket);

  [[nodiscard]] const IpAddress& ip() const { return ip_; }
  [[nodiscard]] uint16_t port() const { return port_; }
  [[nodiscard]] int family() const { return storage_.ss_family; }
  [[nodiscard]] const sockaddr* raw() const { return reinterpret_cast<const sockaddr*>(&storage_); }
  [[nodiscard]] socklen_t size() const;

 private:
  IpAddress ip_;
  uint16_t port_;
  sockaddr_storage storage_{};
};

}  // namespace weft::base
