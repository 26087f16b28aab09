// Quick restarts on a host with few ephemeral ports. The end that closes a TCP connection first keeps its port for a
// minute, in TIME_WAIT.
#pragma once

namespace weft::base {

// The size of net.ipv4.ip_local_port_range, or all ports if it cannot be read.
long ephemeralPorts();
// Whether a minute of restarts could use them up.
inline bool portsAreScarce() { return ephemeralPorts() < 4096; }

// Once this socket is closed and the peer has acknowledged all of it, the kernel resets the connection and forgets it.
// The sockets that a listener accepts inherit this.
void skipTimeWait(int socket);

}  // namespace weft::base
