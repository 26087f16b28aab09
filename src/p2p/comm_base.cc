#include "p2p/comm_base.h"

#include <utility>

namespace weft::p2p {

CommBase::CommBase(DeviceComms& device, PeerComms& peerComms, uint64_t id)
    : device_(device), peerComms_(&peerComms), id_(id) {
  device.comms.pushBack(*this);
  peerComms.comms.pushBack(*this);
  peer().setInUse(true);
}

void CommBase::leavePeer() {
  if (peerComms_ == nullptr) return;
  Link<OfPeer>::unlink();
  peer().setInUse(!peerComms_->comms.empty());
  peerComms_ = nullptr;
}

void CommBase::onPeerFailed(const base::SharedFault& fault) {
  if (!fault_) fault_ = fault;
  failAllRequests(fault);
  leavePeer();
}

base::SharedFault CommBase::faultFor(Error error) {
  if (!lastFault_ || lastFault_->error().message != error.message) lastFault_ = base::makeFault(std::move(error));
  return lastFault_;
}

base::SharedFault CommBase::otherEndClosed() const {
  return base::makeFault(
      Status::RemoteError,
      "{} has closed its end of the connection. Likely cause: that rank aborted or finished early; see its log",
      peerName());
}

// A request under another registration goes on: NCCL's registrations nest and overlap, and end independently.
bool CommBase::CancelFilter::matches(const fabric::LocalBuffer& buffer) const {
  if (buffer.mr != nullptr) return buffer.mr == &mr;
  return wholeRange && buffer.bytes > 0 && mr.bytesFrom(buffer.data) >= buffer.bytes;
}

bool CommBase::hasUntendedRequests() const {
  return !passive_ && hasRequests() && device_.engine.now() - tendedAt_ >= base::kDeliveryGrace;
}

Status CommBase::report(const base::SharedFault& fault) {
  if (!passive_) return device_.lastCounters.report(*fault);
  reportedFault_ = fault;
  return fault->error().status;
}

Status CommBase::reportOnceReleased(const base::SharedFault& fault) {
  if (!hasHeldBuffers()) return report(fault);
  makeProgress();
  return Status::Ok;
}

void CommBase::releaseBuffers() {
  while (isSlowToCancel(nullptr)) device_.engine.pollAndYield();
  noteIfCancelling();
  failAllRequests(device_.closed);
  while (hasHeldBuffers()) device_.engine.pollAndYield();
}

void CommBase::noteIfCancelling() {
  if (passive_ || !hasRequests()) return;
  device_.deliveries.noteCancellation();
  device_.lastCounters.logOnAbort();
}

}  // namespace weft::p2p
