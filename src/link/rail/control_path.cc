#include "link/rail/control_path.h"

#include <utility>

#include "base/try.h"

namespace weft::link {

Result<void> ControlPath::open(std::shared_ptr<TxEndpoint> tx, const fabric::Address& target,
                               std::optional<uint8_t> checksumRail, SendLine* line) {
  const fabric::PeerAddr peerAddr = WEFT_TRY(tx->endpoint->insertAddress(target));
  leaveEndpoint();
  tx_ = std::move(tx);
  peerAddr_ = peerAddr;
  checksumRail_ = checksumRail;
  line_ = line;
  return {};
}

bool ControlPath::post(PacketKind kind, Packet& packet, bool isForADeadRail, Time now) {
  if (!canSend(kind, now)) return false;
  if (checksumRail_ && packet.holders == 1)
    seal(packet.span(), *checksumRail_);  // a pending send may be reading it otherwise
  if (line_ != nullptr && line_->isInTheWay()) [[unlikely]] {
    joinLine(kind, packet, isForADeadRail);
    line_->advance(now);
    return true;
  }
  const fabric::PostResult result = submit(packet, isForADeadRail, now);
  if (result != fabric::PostResult::Busy) return result != fabric::PostResult::Failed;
  if (line_ != nullptr) joinLine(kind, packet, isForADeadRail);
  return line_ != nullptr;
}

fabric::PostResult ControlPath::submit(Packet& packet, bool isForADeadRail, Time now) {
  const fabric::PostResult result = tx_->endpoint->send(peerAddr_, packet.buffer(), packet);
  isPaused_ = result == fabric::PostResult::Failed;
  if (result == fabric::PostResult::Busy || result == fabric::PostResult::Failed) {
    backoff_.noteFailure(now);
    if (result == fabric::PostResult::Failed && tx_->packetsTaken > 0) tx_->hasLostAPeer = true;
    if (!tx_->refusingSince) tx_->refusingSince = now;
    return result;
  }
  if (result == fabric::PostResult::Pending) ++packet.holders;
  backoff_.reset();
  ++tx_->packetsTaken;
  if (!isForADeadRail) tx_->refusingSince.reset();
  if (!connectedAt_) connectedAt_ = now;
  return result;
}

void ControlPath::joinLine(PacketKind kind, Packet& packet, bool isForADeadRail) {
  WaitingPacket& place = places_[static_cast<size_t>(kind)];
  place.path = this;
  place.packet = &packet;
  place.isForADeadRail = isForADeadRail;
  ++packet.holders;
  line_->add(place);
}

bool ControlPath::offer(WaitingPacket& waiting, Time now) {
  if (submit(*waiting.packet, waiting.isForADeadRail, now) == fabric::PostResult::Busy) {
    waiting.takenBefore = tx_->packetsTaken;
    return false;
  }
  std::exchange(waiting.packet, nullptr)->release();
  return true;
}

// If a later packet was taken, the queue had room. And a queue that does not move is not worth a try at every poll.
bool ControlPath::pausesAfterRefusing(const WaitingPacket& waiting, Time now) {
  const bool isStill = tx_->refusingSince && now - *tx_->refusingSince >= kRetriedAtEachPollFor;
  isPaused_ = isStill || tx_->packetsTaken != waiting.takenBefore;
  return isPaused_;
}

bool ControlPath::sendUnlessOneIsPending(Packet& packet, Time now) {
  if ((lastPacket_ != nullptr && lastPacket_->holders > 1) || !post(PacketKind::Heartbeat, packet, true, now))
    return false;
  if (lastPacket_ != nullptr) lastPacket_->release();
  lastPacket_ = &packet;
  ++packet.holders;
  return true;
}

void ControlPath::dropWaitingPackets() {
  for (WaitingPacket& place : places_) {
    place.unlink();
    if (place.packet != nullptr) std::exchange(place.packet, nullptr)->release();
  }
}

void ControlPath::close() {
  dropWaitingPackets();
  leaveEndpoint();
}

void ControlPath::leaveEndpoint() {
  if (lastPacket_ != nullptr) std::exchange(lastPacket_, nullptr)->release();
  if (tx_.use_count() > 1) tx_->endpoint->removeAddress(peerAddr_);
  tx_.reset();
  connectedAt_.reset();
  backoff_.reset();
}

}  // namespace weft::link
