// Quick restarts on a host with few ephemeral ports. The end that closes a TCP connection first keeps its port for a
// minute, in TIME_WAIT.
#pragma once

namespace weft::base {

// Whether net.ipv4.ip_local_port_range is so narrow that a minute of restarts could use it up.
bool portsAreScarce();

// Once this socket is closed and the peer has acknowledged all of it, the kernel resets the connection and forgets it.
// The sockets that a listener accepts inherit this.
void skipTimeWait(int socket);

}  // namespace weft::base
