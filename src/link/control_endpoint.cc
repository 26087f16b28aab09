#include "link/control_endpoint.h"

#include <algorithm>
#include <utility>

namespace weft::link {
namespace {
constexpr size_t kMostBuffers = 256;
}  // namespace

ControlEndpoint::ControlEndpoint(std::unique_ptr<fabric::Endpoint> endpoint, PacketPool& packets, size_t packetBytes,
                                 PacketSink& sink)
    : packets_(packets),
      packetBytes_(packetBytes),
      sink_(sink),
      own_(std::make_shared<TxEndpoint>(TxEndpoint{std::move(endpoint)})) {}

bool ControlEndpoint::addBuffers(size_t count) {
  const size_t wanted = std::min(buffers_.size() + count, kMostBuffers);
  if (!packets_.reserve(packetBytes_, wanted - buffers_.size())) return false;
  while (buffers_.size() < wanted) {
    const Packet* packet = packets_.take(packetBytes_);
    if (packet == nullptr) return false;
    post(buffers_.emplace_back(*this, packet->buffer()));
  }
  return true;
}

void ControlEndpoint::replenish() {
  while (RecvBuffer* buffer = unposted_.popFront()) {
    if (!post(*buffer)) return;
  }
}

bool ControlEndpoint::post(RecvBuffer& buffer) {
  if (own_->endpoint->receive(buffer.space, buffer) == fabric::PostResult::Pending) return true;
  unposted_.pushBack(buffer);
  return false;
}

void ControlEndpoint::RecvBuffer::complete(const fabric::Completion& completion) {
  // A failed receive waits for the next tick, so an endpoint that fails them all does not keep us spinning.
  if (completion.error != 0 || completion.value > space.bytes) return owner.unposted_.pushBack(*this);
  owner.sink_.onPacket({space.data, completion.value});
  if (owner.post(*this) && !owner.unposted_.empty()) owner.replenish();
}

}  // namespace weft::link
