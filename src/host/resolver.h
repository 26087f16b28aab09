#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/ip_address.h"
#include "base/socket_address.h"
#include "weft/status.h"

namespace weft::host {

// The addresses of a host name or of a written address, without repeats. It may wait for a name server.
Result<std::vector<base::IpAddress>> resolve(const std::string& host);
// The same with a port. These keep the interface of a link-local address, as in "fe80::1%eth0".
Result<std::vector<base::SocketAddress>> resolve(const std::string& host, uint16_t port);

}  // namespace weft::host
