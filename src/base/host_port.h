#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "weft/status.h"

namespace weft::base {

// Where something listens, as users write it.
struct HostPort {
  std::string host;  // a name or an IP address
  uint16_t port = 0;

  // HOST:PORT, with an IPv6 address in brackets. Only a listener has a use for port 0.
  static Result<HostPort> parse(std::string_view text, uint16_t lowestPort = 1);
  [[nodiscard]] std::string text() const;
};

}  // namespace weft::base
