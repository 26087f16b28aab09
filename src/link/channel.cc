#include "link/channel.h"

#include "base/text.h"

namespace weft::link {
namespace {

constexpr size_t kAcknowledgementsPerWindow = 4;

// A packet counts as lost once a heartbeat that left this much later has crossed the same rail.
constexpr Time kOvertakenBy = 100ms;

}  // namespace

Channel::~Channel() {
  while (Packet* packet = unacknowledged_.popFront()) packet->release();
  while (Packet* packet = heldBack_.popFront()) packet->release();
}

bool Channel::enqueue(Packet* packet) {
  if (packet == nullptr) {
    peer_.fail(device_.packets.shortage());
    return false;
  }
  packet->sequence = ++numbered_;
  unacknowledged_.pushBack(*packet);
  queuedBytes_ += packet->bytes;
  if (unposted_ == nullptr) unposted_ = packet;
  flush();
  return true;
}

void Channel::flush() {
  if (!rails_.settled() || !rails_.preferred()) return;
  const size_t rail = *rails_.preferred();
  const Time now = device_.now();
  while (unposted_ != nullptr && unposted_->sequence - acknowledged_ <= kWindowPackets &&
         bytesInFlight_ < kWindowBytes) {
    Packet& packet = *unposted_;
    // An earlier post may still be reading the packet; an old acknowledgement does no harm.
    const bool restamped = packet.holders == 1;
    if (restamped) base::Writer(packet.span())(PacketHeader{remoteToken_, packet.sequence, received_});
    if (!rails_.outlet(rail).send(packet, now)) {
      if (rails_.outlet(rail).backoff().fresh(now)) peer_.wake();
      return;
    }
    if (restamped) noteAcknowledgementSent();
    packet.rail = rail;
    packet.sentAt = now;
    bytesInFlight_ += packet.bytes;
    unposted_ = unacknowledged_.after(packet);
  }
}

void Channel::onAcknowledged(uint64_t sequence) {
  if (sequence <= acknowledged_ || sequence > numbered_) return;
  if (backedUp() || full()) peer_.wake();
  for (; acknowledged_ < sequence; ++acknowledged_) {
    Packet& packet = *unacknowledged_.front();
    if (&packet == unposted_) {
      unposted_ = unacknowledged_.after(packet);
    } else {
      bytesInFlight_ -= packet.bytes;
      rails_.noteDelivery(packet.rail, packet.bytes);
    }
    queuedBytes_ -= packet.bytes;
    packet.unlink();
    packet.release();
  }
}

void Channel::onSequenced(uint64_t sequence, std::span<const std::byte> message, MessageSink& sink) {
  ++owedPackets_;
  owedBytes_ += message.size();
  if (sequence == received_ + 1) {
    deliver(message, sink);
    while (!heldBack_.empty() && heldBack_.front()->sequence == received_ + 1) {
      Packet& packet = *heldBack_.popFront();
      deliver(packet.span(), sink);
      packet.release();
    }
  } else if (sequence > received_ && sequence - received_ <= kWindowPackets) {
    holdBack(sequence, message);
  }
  if (owedPackets_ >= kWindowPackets / kAcknowledgementsPerWindow ||
      owedBytes_ >= kWindowBytes / kAcknowledgementsPerWindow) {
    acknowledgementDue_ = true;
    peer_.wake();
  }
}

void Channel::deliver(std::span<const std::byte> message, MessageSink& sink) {
  if (peer_.failed()) return;
  ++received_;
  rails_.noteLife();  // a peer that cannot hear us soon runs out of window
  base::Reader reader(message);
  uint8_t type = 0;
  reader(type);
  if (sink.onMessage(type, reader)) return;
  peer_.fail({Status::RemoteError, base::format("{} sent a message (type {}) that breaks the protocol; this is a bug "
                                                "in Weft, or the network corrupts data",
                                                peer_.name(), type)});
}

void Channel::holdBack(uint64_t sequence, std::span<const std::byte> message) {
  Packet* earlier = heldBack_.back();
  while (earlier != nullptr && earlier->sequence > sequence) earlier = heldBack_.before(*earlier);
  if (earlier != nullptr && earlier->sequence == sequence) return;
  Packet* copy = device_.packets.copyOf(message);
  if (copy == nullptr) return;  // it will be replayed
  copy->sequence = sequence;
  if (earlier != nullptr) {
    heldBack_.insertAfter(*earlier, *copy);
  } else {
    heldBack_.pushFront(*copy);
  }
}

void Channel::onRailsLost(RailSet rails) {
  for (Packet* packet = unacknowledged_.front(); packet != unposted_; packet = unacknowledged_.after(*packet)) {
    if (rails.test(packet->rail)) return replay();
  }
}

void Channel::replay() {
  for (Packet* packet = unacknowledged_.front(); packet != unposted_; packet = unacknowledged_.after(*packet)) {
    ++rails_.counters(packet->rail).retransmissions;
  }
  unposted_ = unacknowledged_.front();
  bytesInFlight_ = 0;
  peer_.wake();
}

void Channel::tick() {
  const Packet* oldest = unacknowledged_.front();
  if (oldest != unposted_ && rails_.echoes().heardUpTo(oldest->rail) - oldest->sentAt > kOvertakenBy) replay();
  if (owedPackets_ > 0) acknowledgementDue_ = true;
}

void Channel::service() {
  flush();
  if (acknowledgementDue_) sendAcknowledgement();
}

void Channel::sendAcknowledgement() {
  if (!rails_.preferred()) return;
  Packet* packet = device_.packets.take(PacketHeader::kBytes);
  if (packet == nullptr) return;
  base::Writer(packet->span())(looseHeader());
  if (rails_.outlet(*rails_.preferred()).send(*packet, device_.now())) noteAcknowledgementSent();
  packet->release();
}

void Channel::noteAcknowledgementSent() {
  owedPackets_ = owedBytes_ = 0;
  acknowledgementDue_ = false;
}

}  // namespace weft::link
