#include "link/rail/control_path.h"

#include <utility>

#include "base/try.h"

namespace weft::link {

Result<void> ControlPath::open(std::shared_ptr<TxEndpoint> tx, const fabric::Address& target,
                               std::optional<uint8_t> checksumRail) {
  const fabric::PeerAddr peerAddr = WEFT_TRY(tx->endpoint->insertAddress(target));
  close();
  tx_ = std::move(tx);
  peerAddr_ = peerAddr;
  checksumRail_ = checksumRail;
  return {};
}

bool ControlPath::send(Packet& packet, Time now) {
  if (!post(packet, now)) return false;
  tx_->refusingSince.reset();
  return true;
}

bool ControlPath::post(Packet& packet, Time now) {
  if (!tx_ || !backoff_.due(now)) return false;
  if (checksumRail_ && packet.holders == 1)
    seal(packet.span(), *checksumRail_);  // a pending send may be reading it otherwise
  const fabric::PostResult result = tx_->endpoint->send(peerAddr_, packet.buffer(), packet);
  if (result == fabric::PostResult::Busy || result == fabric::PostResult::Failed) {
    backoff_.noteFailure(now);
    if (result == fabric::PostResult::Failed && tx_->hasTakenAPacket) tx_->hasLostAPeer = true;
    if (!tx_->refusingSince) tx_->refusingSince = now;
    return false;
  }
  if (result == fabric::PostResult::Pending) ++packet.holders;
  backoff_.reset();
  tx_->hasTakenAPacket = true;
  if (!connectedAt_) connectedAt_ = now;
  return true;
}

bool ControlPath::sendUnlessOneIsPending(Packet& packet, Time now) {
  if ((lastPacket_ != nullptr && lastPacket_->holders > 1) || !post(packet, now)) return false;
  if (lastPacket_ != nullptr) lastPacket_->release();
  lastPacket_ = &packet;
  ++packet.holders;
  return true;
}

void ControlPath::close() {
  if (lastPacket_ != nullptr) std::exchange(lastPacket_, nullptr)->release();
  if (tx_.use_count() > 1) tx_->endpoint->removeAddress(peerAddr_);
  tx_.reset();
  connectedAt_.reset();
  backoff_.reset();
}

}  // namespace weft::link
