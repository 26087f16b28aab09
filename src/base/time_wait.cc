#include "base/time_wait.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cstdint>
#include <cstdlib>
#include <string>

#include "base/file.h"

namespace weft::base {

long ephemeralPorts() {
  const std::string range = readFile("/proc/sys/net/ipv4/ip_local_port_range");
  char* rest = nullptr;
  const long low = std::strtol(range.c_str(), &rest, 10);
  const long high = std::strtol(rest, nullptr, 10);
  return high != 0 ? high - low + 1 : UINT16_MAX;
}

// Unlike SO_LINGER, this discards no data.
void skipTimeWait(int socket) {
  const int never = -1;
  setsockopt(socket, IPPROTO_TCP, TCP_LINGER2, &never, sizeof never);
}

}  // namespace weft::base
