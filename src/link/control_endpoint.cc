#include "link/control_endpoint.h"

#include <algorithm>
#include <utility>

namespace weft::link {

// A failed receive is posted again only at the next tick, so an endpoint that fails them all does not keep us spinning.
void PostedPacket::complete(const fabric::Completion& completion) {
  bytes = completion.value;
  (completion.error == 0 && bytes <= space.bytes ? owner.arrived_ : owner.unposted_).pushBack(*this);
}

ControlEndpoint::ControlEndpoint(std::unique_ptr<fabric::Endpoint> endpoint, PacketPool& packets, size_t packetBytes,
                                 base::List<PostedPacket>& arrived)
    : packets_(packets),
      packetBytes_(packetBytes),
      arrived_(arrived),
      own_(std::make_shared<TxEndpoint>(TxEndpoint{std::move(endpoint)})) {}

void ControlEndpoint::replaceTx(std::unique_ptr<fabric::Endpoint> endpoint) {
  tx_ = std::make_shared<TxEndpoint>(TxEndpoint{std::move(endpoint)});
}

bool ControlEndpoint::addBuffers(size_t count) {
  constexpr size_t kMostBuffers = 256;
  const size_t wanted = std::min(buffers_.size() + count, kMostBuffers);
  if (!packets_.reserve(packetBytes_, wanted - buffers_.size())) return false;
  while (buffers_.size() < wanted) {
    const Packet* packet = packets_.take(packetBytes_);  // never released
    if (packet == nullptr) return false;
    post(buffers_.emplace_back(*this, packet->buffer()));
  }
  return true;
}

void ControlEndpoint::repost(PostedPacket& buffer) {
  if (post(buffer) && !unposted_.empty()) replenish();
}

void ControlEndpoint::replenish() {
  while (PostedPacket* buffer = unposted_.popFront()) {
    if (!post(*buffer)) return;
  }
}

bool ControlEndpoint::post(PostedPacket& buffer) {
  if (own_->endpoint->receive(buffer.space, buffer) == fabric::PostResult::Pending) return true;
  unposted_.pushBack(buffer);
  return false;
}

}  // namespace weft::link
