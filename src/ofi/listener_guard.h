#pragma once

#include "base/socket_address.h"

namespace weft::ofi {

// Shields the listening socket of a tcp endpoint, which libfabric neither exposes nor defends. Left alone, it
//  - keeps every silent connection, and a descriptor for it, for ever;
//  - blocks in recv() on one that sends the start of a request and no more;
//  - uses freed memory if the endpoint closes between accepting a connection and reading its request;
//  - keeps the connection of a sender that has vanished, with any receive that it had begun to fill, for ever.
// Where the socket cannot be found or the kernel refuses an option, the guard does nothing.
class ListenerGuard {
 public:
  // The descriptor that the next new socket is likely to get.
  static int nextDescriptor();

  ListenerGuard() = default;
  // The search for the socket begins at `likelyDescriptor`.
  ListenerGuard(const base::SocketAddress& address, int likelyDescriptor);

  explicit operator bool() const { return socket_ >= 0; }
  // Refuses all further connections. Each one that libfabric has only half made is reset, so polling now will end it.
  void stopAccepting() const;

 private:
  int socket_ = -1;  // owned by libfabric
  pid_t owner_ = 0;
};

}  // namespace weft::ofi
