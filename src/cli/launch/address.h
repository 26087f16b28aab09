// The ways in which users and launchers write down where a rank is.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "weft/status.h"

namespace weft::cli {

struct Address {
  std::vector<std::string> hosts;  // names or IP addresses of one machine, to be tried in turn
  uint16_t port = 0;

  // HOST:PORT, with an IPv6 address in brackets.
  static Result<Address> parse(std::string_view text);
  [[nodiscard]] std::string text() const;
};

// "gpu[07-09,12],login" gives "gpu07".
std::string firstSlurmHost(std::string_view nodeList);
// "17.0;tcp://10.0.0.1,10.1.0.1:4000;tcp6://[fd00::1]:4001" gives its three IP addresses.
std::vector<std::string> hostsInOpenMpiUri(std::string_view uri);

}  // namespace weft::cli
