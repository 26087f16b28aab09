#include "ofi/scarce_ports.h"

#include <sys/socket.h>

#include <unordered_map>

#include "base/socket_address.h"
#include "base/time_wait.h"
#include "ofi/forwarding_endpoint.h"
#include "ofi/open_descriptors.h"

namespace weft::ofi {
namespace {

bool isAt(const std::optional<base::SocketAddress>& socket, const fabric::Address& address) {
  const auto wanted = base::SocketAddress::read(address.bytes.data(), address.size);
  return socket && wanted && socket->ip() == wanted->ip() && socket->port() == wanted->port();
}

std::optional<base::SocketAddress> peerOf(int descriptor) {
  sockaddr_storage peer{};
  socklen_t size = sizeof peer;
  if (getpeername(descriptor, reinterpret_cast<sockaddr*>(&peer), &size) != 0) return std::nullopt;
  return base::SocketAddress::read(&peer, size);
}

// With few ports, a process has few sockets to look through.
template <class Predicate>
void skipTimeWaitWhere(Predicate holds) {
  forEachDescriptor([&](int descriptor) {
    if (holds(descriptor)) base::skipTimeWait(descriptor);
  });
}

class PortSparingEndpoint final : public ForwardingEndpoint {
 public:
  // The sockets that it accepts inherit the option from its listener.
  explicit PortSparingEndpoint(std::unique_ptr<fabric::Endpoint> inner) : ForwardingEndpoint(std::move(inner)) {
    const fabric::Address& own = ForwardingEndpoint::address();
    skipTimeWaitWhere([&](int descriptor) { return isAt(base::SocketAddress::boundTo(descriptor), own); });
  }

  Result<PeerAddr> insertAddress(const fabric::Address& remote) override {
    Result<PeerAddr> peer = ForwardingEndpoint::insertAddress(remote);
    if (peer) unconnected_[*peer] = remote;
    return peer;
  }

 private:
  // A post is not taken until the connection has been made.
  void onPost(PeerAddr peer, PostResult result) override {
    const auto found = unconnected_.find(peer);
    if (found == unconnected_.end() || result == PostResult::Busy) return;
    skipTimeWaitWhere([&](int descriptor) { return isAt(peerOf(descriptor), found->second); });
    unconnected_.erase(found);
  }

  std::unordered_map<PeerAddr, fabric::Address> unconnected_;
};

}  // namespace

std::unique_ptr<fabric::Endpoint> sparingPorts(std::unique_ptr<fabric::Endpoint> endpoint) {
  return std::make_unique<PortSparingEndpoint>(std::move(endpoint));
}

}  // namespace weft::ofi
