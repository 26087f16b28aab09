#include "link/control/control_channel.h"

#include "base/text.h"

namespace weft::link {
namespace {

constexpr size_t kAcknowledgementsPerWindow = 4;

// Beyond this, the system call that company would save counts for little beside the copy.
constexpr size_t kMostWaitingBytes = size_t{32} * 1024;

std::span<const std::byte> messageOf(const Packet& packet) { return packet.span().subspan(PacketHeader::kBytes); }

// A packet counts as lost once a heartbeat that left this much later has crossed the same rail.
constexpr Time kOvertakenBy = 100ms;

}  // namespace

ControlChannel::~ControlChannel() {
  while (Packet* packet = unacknowledged_.popFront()) packet->release();
  while (Packet* packet = heldBack_.popFront()) packet->release();
}

bool ControlChannel::enqueue(Packet* packet, bool mayWait) {
  if (packet == nullptr) {
    onShortage();
    return false;
  }
  peer_.activate();
  packet->sequence = ++numbered_;
  unacknowledged_.pushBack(*packet);
  queuedBytes_ += packet->bytes;
  if (unposted_ == nullptr) unposted_ = packet;
  if (mayWait && device_.traits.cpuCopies && queuedBytes_ - bytesInFlight_ < kMostWaitingBytes) {
    peer_.wake();
  } else {
    flush();
  }
  return true;
}

void ControlChannel::onShortage() { peer_.fail(device_.packets.shortage()); }

bool ControlChannel::windowAdmits(const Packet& packet, size_t bytesAhead) const {
  return packet.sequence - acknowledged_ <= kWindowPackets && bytesInFlight_ + bytesAhead < kWindowBytes;
}

void ControlChannel::flush() {
  if (!rails_.settled() || !rails_.preferred()) return;
  const size_t rail = *rails_.preferred();
  ControlPath& controlPath = rails_.controlPath(rail);
  const Time now = device_.now();
  while (unposted_ != nullptr && windowAdmits(*unposted_, 0)) {
    const bool together = device_.traits.cpuCopies && unposted_->sequence < numbered_;
    size_t posted = together ? postTogether(controlPath) : postAlone(controlPath);
    if (posted == 0) {
      if (controlPath.backoff().fresh(now)) peer_.wake();
      return;
    }
    for (; posted > 0; --posted) {
      unposted_->rail = rail;
      unposted_->sentAt = now;
      bytesInFlight_ += unposted_->bytes;
      unposted_ = unacknowledged_.after(*unposted_);
    }
  }
}

size_t ControlChannel::postAlone(ControlPath& controlPath) {
  Packet& packet = *unposted_;
  // An earlier post may still be reading the packet; an old acknowledgement does no harm.
  const bool restamped = packet.holders == 1;
  if (restamped) base::encodeInto(packet.span(), PacketHeader{remoteToken_, packet.sequence, received_});
  if (!controlPath.send(packet, device_.now())) return 0;
  if (restamped) noteAcknowledgementSent();
  return 1;
}

size_t ControlChannel::postTogether(ControlPath& controlPath) {
  if (!controlPath.backoff().due(device_.now())) return 0;
  size_t count = 0;
  size_t bytes = base::encodedBytes(PacketHeader{}, Bundle::kType, Bundle{});
  size_t bytesAhead = 0;
  for (Packet* next = unposted_; next != nullptr && windowAdmits(*next, bytesAhead);
       next = unacknowledged_.after(*next)) {
    const size_t grown = bytes + sizeof(Bundle::Length) + messageOf(*next).size();
    if (grown > device_.setup.packetBytes()) break;
    bytes = grown;
    bytesAhead += next->bytes;
    ++count;
  }
  Packet* bundle = count > 1 ? device_.packets.take(bytes) : nullptr;
  if (bundle == nullptr) return postAlone(controlPath);

  base::Writer writer(bundle->span());
  writer(looseHeader(), Bundle::kType, Bundle{unposted_->sequence});
  for (Packet* next = unposted_; !writer.rest().empty(); next = unacknowledged_.after(*next)) {
    const std::span<const std::byte> message = messageOf(*next);
    writer(static_cast<Bundle::Length>(message.size()));
    writer.raw(message.data(), message.size());
  }
  const bool taken = controlPath.send(*bundle, device_.now());
  bundle->release();
  if (taken) noteAcknowledgementSent();
  return taken ? count : 0;
}

void ControlChannel::onAcknowledged(uint64_t sequence) {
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

void ControlChannel::onSequenced(uint64_t sequence, std::span<const std::byte> message, MessageSink& sink) {
  ++owedPackets_;
  owedBytes_ += message.size();
  if (sequence == received_ + 1) {
    deliver(message, sink);
    if (!heldBack_.empty()) deliverHeldBack(sink);
  } else if (sequence > received_ && sequence - received_ <= kWindowPackets) {
    holdBack(sequence, message);
  }
  if (owedPackets_ >= kWindowPackets / kAcknowledgementsPerWindow ||
      owedBytes_ >= kWindowBytes / kAcknowledgementsPerWindow) {
    acknowledgeSoon();
  }
}

void ControlChannel::onBundle(base::Reader& reader, MessageSink& sink) {
  uint64_t sequence = reader.read<Bundle>().value_or(Bundle{}).firstSequence;
  while (const std::optional<Bundle::Length> length = reader.read<Bundle::Length>()) {
    const std::span<const std::byte> rest = reader.rest();
    if (*length > rest.size()) return;
    onSequenced(sequence++, rest.first(*length), sink);
    reader = base::Reader(rest.subspan(*length));
  }
}

void ControlChannel::deliver(std::span<const std::byte> message, MessageSink& sink) {
  if (peer_.failed()) return;
  ++received_;
  rails_.noteLife();  // a peer that cannot hear us soon runs out of window
  base::Reader reader(message);
  const uint8_t type = reader.read<uint8_t>().value_or(0);
  if (!sink.onMessage(type, reader)) onBreach(type);
}

void ControlChannel::deliverHeldBack(MessageSink& sink) {
  while (!heldBack_.empty() && heldBack_.front()->sequence == received_ + 1) {
    Packet& packet = *heldBack_.popFront();
    deliver(packet.span(), sink);
    packet.release();
  }
}

void ControlChannel::onBreach(uint8_t type) {
  peer_.fail({Status::RemoteError, base::format("{} sent a message (type {}) that breaks the protocol; this is a bug "
                                                "in Weft, or the network corrupts data",
                                                peer_.name(), type)});
}

void ControlChannel::holdBack(uint64_t sequence, std::span<const std::byte> message) {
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

void ControlChannel::onRailsLost(RailSet rails) {
  for (Packet* packet = unacknowledged_.front(); packet != unposted_; packet = unacknowledged_.after(*packet)) {
    if (rails.test(packet->rail)) return replay();
  }
}

void ControlChannel::replay() {
  for (Packet* packet = unacknowledged_.front(); packet != unposted_; packet = unacknowledged_.after(*packet)) {
    ++rails_.counters(packet->rail).retransmissions;
  }
  unposted_ = unacknowledged_.front();
  bytesInFlight_ = 0;
  peer_.wake();
}

void ControlChannel::tick() {
  const Packet* oldest = unacknowledged_.front();
  if (oldest != unposted_ && rails_.echoes().heardUpTo(oldest->rail) - oldest->sentAt > kOvertakenBy) replay();
  if (owedPackets_ > 0) acknowledgementDue_ = true;
}

void ControlChannel::service() {
  if (backedUp()) flush();
  if (acknowledgementDue_) sendAcknowledgement();
}

void ControlChannel::sendAcknowledgement() {
  if (!rails_.preferred()) return;
  Packet* packet = device_.packets.take(PacketHeader::kBytes);
  if (packet == nullptr) return;
  base::encodeInto(packet->span(), looseHeader());
  if (rails_.controlPath(*rails_.preferred()).send(*packet, device_.now())) noteAcknowledgementSent();
  packet->release();
}

void ControlChannel::noteAcknowledgementSent() {
  owedPackets_ = owedBytes_ = 0;
  acknowledgementDue_ = false;
}

}  // namespace weft::link
