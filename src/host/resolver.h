#pragma once

#include <string>
#include <vector>

#include "base/ip_address.h"
#include "weft/status.h"

namespace weft::host {

// The addresses of a host name or of a written address, without repeats. It may wait for a name server.
Result<std::vector<base::IpAddress>> resolve(const std::string& host);

}  // namespace weft::host
