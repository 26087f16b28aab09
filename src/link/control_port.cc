#include "link/control_port.h"

#include <algorithm>
#include <utility>

namespace weft::link {
namespace {
constexpr size_t kMostBuffers = 256;
}  // namespace

ControlPort::ControlPort(std::unique_ptr<fabric::Port> port, PacketPool& packets, size_t packetBytes, PacketSink& sink)
    : packets_(packets), packetBytes_(packetBytes), sink_(sink), own_(std::make_shared<Exit>(Exit{std::move(port)})) {}

bool ControlPort::addBuffers(size_t count) {
  const size_t wanted = std::min(inboxes_.size() + count, kMostBuffers);
  if (!packets_.reserve(packetBytes_, wanted - inboxes_.size())) return false;
  while (inboxes_.size() < wanted) {
    const Packet* packet = packets_.take(packetBytes_);
    if (packet == nullptr) return false;
    post(inboxes_.emplace_back(*this, packet->buffer()));
  }
  return true;
}

void ControlPort::replenish() {
  while (Inbox* inbox = unposted_.popFront()) {
    if (!post(*inbox)) return;
  }
}

bool ControlPort::post(Inbox& inbox) {
  if (own_->port->receive(inbox.space, inbox) == fabric::Posting::Pending) return true;
  unposted_.pushBack(inbox);
  return false;
}

void ControlPort::Inbox::complete(const fabric::Completion& completion) {
  // A failed receive waits for the next tick, so a port that fails them all does not keep us spinning.
  if (completion.error != 0 || completion.value > space.bytes) return owner.unposted_.pushBack(*this);
  owner.sink_.onPacket({space.data, completion.value});
  if (owner.post(*this) && !owner.unposted_.empty()) owner.replenish();
}

}  // namespace weft::link
