#include "link/control/control_channel.h"

#include <new>
#include <utility>

namespace weft::link {
namespace {

constexpr size_t kAcknowledgementsPerWindow = 4;
constexpr size_t kWindowOfAFaultyRail = 1024;

// Packets wait to be bundled only up to this size. Beyond it, the system call that is saved costs little beside the
// copy.
constexpr size_t kMostWaitingBytes = size_t{32} * 1024;

// Grants, announcements and verdicts cost NCCL's thread more than their bulk data does. A longer time gains no more.
constexpr Time kGatheringTime = 40us;
constexpr size_t kMostGatheredBytes = 2048;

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
    onOutOfPackets();
    return false;
  }
  peer_.activate();
  if (allAcknowledged()) progressAt_ = device_.now();
  packet->sequence = ++latestSequence_;
  unacknowledged_.pushBack(*packet);
  queuedBytes_ += packet->bytes;
  if (firstUnsent_ == nullptr) firstUnsent_ = packet;
  if (mayWait && device_.traits.cpuCopies && queuedBytes_ - bytesInFlight_ < kMostWaitingBytes) {
    peer_.wake();
  } else {
    postQueued();
  }
  return true;
}

void ControlChannel::onOutOfPackets() noexcept try {
  peer_.fail(device_.packets.shortage());
} catch (const std::bad_alloc&) {
  peer_.failForLackOfMemory();
}

bool ControlChannel::windowAdmits(const Packet& packet, size_t bytesAhead) const {
  // Packets that are stuck would fill a send queue that other rails share.
  const size_t window = rails_.table().mayDropLargePackets() ? kWindowOfAFaultyRail : kWindowBytes;
  return packet.sequence - acknowledged_ <= kWindowPackets && bytesInFlight_ + bytesAhead < window;
}

void ControlChannel::postQueued() {
  if (!rails_.ready() || !rails_.table().controlRail()) return;
  const size_t rail = *rails_.table().controlRail();
  ControlPath& path = rails_.controlPaths()[rail];
  const Time now = device_.now();
  while (firstUnsent_ != nullptr && windowAdmits(*firstUnsent_, 0)) {
    const bool bundles = device_.traits.cpuCopies && firstUnsent_->sequence < latestSequence_;
    size_t posted = bundles ? postBundle(path) : postAlone(path);
    if (posted == 0) {
      if (retriesAtEachPoll(path.backoff(), now)) peer_.wake();
      return;
    }
    for (; posted > 0; --posted) {
      firstUnsent_->rail = rail;
      firstUnsent_->sentAt = now;
      bytesInFlight_ += firstUnsent_->bytes;
      firstUnsent_ = unacknowledged_.after(*firstUnsent_);
    }
  }
}

void ControlChannel::postAtPoll(bool isBulkUnderWay) {
  if (isBulkUnderWay && device_.traits.cpuCopies) {
    const Time now = device_.clock.exactNow();
    const bool mayWait = !acknowledgementDue_ && queuedBytes_ - bytesInFlight_ < kMostGatheredBytes;
    if (mayWait && now < gatherUntil_) return peer_.wake();
    gatherUntil_ = now + kGatheringTime;
  }
  postQueued();
}

size_t ControlChannel::postAlone(ControlPath& path) {
  Packet& packet = *firstUnsent_;
  // While an earlier send of this packet is pending, the provider may read it. Then its header stays as it is, with an
  // old acknowledgement.
  const bool restamped = packet.holders == 1;
  if (restamped) base::encodeInto(packet.span(), PacketHeader{remoteCookie_, packet.sequence, received_});
  if (!path.send(PacketKind::Channel, packet, device_.now())) return 0;
  if (restamped) noteAcknowledgementSent();
  return 1;
}

size_t ControlChannel::postBundle(ControlPath& path) {
  if (!path.canSend(PacketKind::Channel, device_.now())) return 0;
  size_t count = 0;
  size_t bytes = base::encodedBytes(PacketHeader{}, Bundle::kType, Bundle{});
  size_t bytesAhead = 0;
  for (Packet* next = firstUnsent_; next != nullptr && windowAdmits(*next, bytesAhead);
       next = unacknowledged_.after(*next)) {
    const size_t grown = bytes + sizeof(Bundle::Length) + messageOf(*next).size();
    if (grown > device_.packetBytes) break;
    bytes = grown;
    bytesAhead += next->bytes;
    ++count;
  }
  Packet* bundle = count > 1 ? device_.packets.take(bytes) : nullptr;
  if (bundle == nullptr) return postAlone(path);

  base::Writer writer(bundle->span());
  writer(unsequencedHeader(), Bundle::kType, Bundle{firstUnsent_->sequence});
  for (Packet* next = firstUnsent_; !writer.rest().empty(); next = unacknowledged_.after(*next)) {
    const std::span<const std::byte> message = messageOf(*next);
    writer(static_cast<Bundle::Length>(message.size()));
    writer.raw(message.data(), message.size());
  }
  const bool taken = path.send(PacketKind::Channel, *bundle, device_.now());
  bundle->release();
  if (taken) noteAcknowledgementSent();
  return taken ? count : 0;
}

void ControlChannel::onAcknowledged(uint64_t sequence) {
  if (sequence <= acknowledged_ || sequence > latestSequence_) return;
  if (hasUnsent() || isFull()) peer_.wake();
  progressAt_ = device_.now();
  if (unacknowledged_.front() != firstUnsent_) rails_.tester().noteWait(progressAt_ - unacknowledged_.front()->sentAt);
  for (; acknowledged_ < sequence; ++acknowledged_) {
    Packet& packet = *unacknowledged_.front();
    WEFT_ASSERT(packet.sequence == acknowledged_ + 1, "every packet is kept until it is acknowledged");
    if (&packet == firstUnsent_) {
      firstUnsent_ = unacknowledged_.after(packet);
    } else {
      bytesInFlight_ -= packet.bytes;
      rails_.noteDelivery(packet.rail, packet.bytes);
    }
    queuedBytes_ -= packet.bytes;
    packet.unlink();
    packet.release();
  }
}

bool ControlChannel::accept(uint64_t sequence, std::span<const std::byte> message) {
  ++owedPackets_;
  owedBytes_ += message.size();
  if (owedPackets_ >= kWindowPackets / kAcknowledgementsPerWindow ||
      owedBytes_ >= kWindowBytes / kAcknowledgementsPerWindow) {
    acknowledgeSoon();
  }
  if (sequence != received_ + 1) {
    if (sequence > received_ && sequence - received_ <= kWindowPackets) holdBack(sequence, message);
    return false;
  }
  ++received_;
  // This cannot hide a cut in our direction for long: without our acknowledgements, the peer's window fills.
  rails_.heartbeats().noteSignOfLife();
  return true;
}

void ControlChannel::holdBack(uint64_t sequence, std::span<const std::byte> message) {
  Packet* earlier = heldBack_.back();
  while (earlier != nullptr && earlier->sequence > sequence) earlier = heldBack_.before(*earlier);
  if (earlier != nullptr && earlier->sequence == sequence) return;
  Packet* copy = device_.packets.copyOf(message);
  if (copy == nullptr) return;  // the peer will send it again
  copy->sequence = sequence;
  if (earlier != nullptr) {
    heldBack_.insertAfter(*earlier, *copy);
  } else {
    heldBack_.pushFront(*copy);
  }
}

// Acknowledgements can queue for long behind the peer's own data. The echoes of our heartbeats then do too.
Time ControlChannel::stalledFor() const {
  if (allAcknowledged()) return {};
  const Heartbeats& heartbeats = rails_.heartbeats();
  const Time stalled = device_.now() - progressAt_;
  return heartbeats.monitor().heardUpTo() > progressAt_ ? stalled : std::min(stalled, heartbeats.silence());
}

void ControlChannel::onRailsLost(RailMask rails) {
  for (Packet* packet = unacknowledged_.front(); packet != firstUnsent_; packet = unacknowledged_.after(*packet)) {
    if (rails.test(packet->rail)) return retransmitAll();
  }
}

void ControlChannel::retransmitAll() {
  for (Packet* packet = unacknowledged_.front(); packet != firstUnsent_; packet = unacknowledged_.after(*packet)) {
    ++rails_.table().counters(packet->rail).retransmissions;
  }
  firstUnsent_ = unacknowledged_.front();
  bytesInFlight_ = 0;
  peer_.wake();
}

void ControlChannel::tick() {
  const Packet* oldest = unacknowledged_.front();
  if (oldest != firstUnsent_ && rails_.heartbeats().monitor().heardUpTo(oldest->rail) - oldest->sentAt > kOvertakenBy) {
    // A packet that is lost twice while heartbeats pass may be too large for its rail.
    if (std::exchange(lastLost_, oldest->sequence) == oldest->sequence) rails_.tester().onStall(oldest->rail);
    retransmitAll();
  }
  if (owedPackets_ > 0) acknowledgementDue_ = true;
}

void ControlChannel::service(bool isBulkUnderWay) {
  if (hasUnsent()) postAtPoll(isBulkUnderWay);
  if (acknowledgementDue_) sendAcknowledgement();
}

void ControlChannel::sendAcknowledgement() {
  const std::optional<size_t> rail = rails_.table().controlRail();
  if (!rail) return;
  Packet* packet = device_.packets.take(PacketHeader::kBytes);
  if (packet == nullptr) return;
  base::encodeInto(packet->span(), unsequencedHeader());
  if (rails_.controlPaths()[*rail].send(PacketKind::Channel, *packet, device_.now())) noteAcknowledgementSent();
  packet->release();
}

void ControlChannel::noteAcknowledgementSent() {
  owedPackets_ = owedBytes_ = 0;
  acknowledgementDue_ = false;
}

}  // namespace weft::link
