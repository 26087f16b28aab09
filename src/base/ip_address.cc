#include "base/ip_address.h"

#include <arpa/inet.h>

#include <algorithm>

namespace weft::base {

std::optional<IpAddress> IpAddress::parse(const std::string& text) {
  if (IpAddress v4{Family::V4}; inet_pton(AF_INET, text.c_str(), v4.bytes.data()) == 1) return v4;
  if (IpAddress v6{Family::V6}; inet_pton(AF_INET6, text.c_str(), v6.bytes.data()) == 1) return v6;
  return std::nullopt;
}

std::string IpAddress::text() const {
  if (family == Family::None) return "no address";
  std::array<char, INET6_ADDRSTRLEN> buffer{};
  inet_ntop(family == Family::V4 ? AF_INET : AF_INET6, bytes.data(), buffer.data(), buffer.size());
  return buffer.data();
}

bool IpAddress::isLoopback() const {
  if (family == Family::V4) return bytes[0] == 127;
  return family == Family::V6 && bytes.back() == 1 && std::count(bytes.begin(), bytes.end(), 0) == 15;
}

bool IpAddress::isLinkLocal() const {
  if (family == Family::V4) return bytes[0] == 169 && bytes[1] == 254;
  return family == Family::V6 && bytes[0] == 0xfe && (bytes[1] & 0xc0) == 0x80;
}

bool IpAddress::sharesPrefix(const IpAddress& other, unsigned bits) const {
  if (family != other.family) return false;
  for (size_t i = 0; i < bytes.size() && bits > 0; ++i) {
    const unsigned compared = std::min(bits, 8U);
    if ((bytes[i] ^ other.bytes[i]) >> (8 - compared) != 0) return false;
    bits -= compared;
  }
  return true;
}

}  // namespace weft::base
