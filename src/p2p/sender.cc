#include "p2p/sender.h"

#include <algorithm>
#include <utility>

namespace weft::p2p {
namespace {

// An eager send is done at once, so a caller that only sends would never poll, and never see acknowledgements.
constexpr unsigned kSendsPerPoll = 16;

}  // namespace

Status EagerSend::test(bool& done, int* sizes) {
  Sender& comm = sender;
  const Lock lock(comm.device_.mutex);
  done = true;
  if (comm.partner_ != nullptr) comm.partner_->peer.channel().flushThrough(packet);  // the caller may not poll again
  comm.retire(bytes, sizes);
  comm.pools_.eagerSends.destroy(*this);
  return Status::Ok;
}

Status Send::test(bool& done, int* sizes) {
  Sender& comm = sender;
  const Lock lock(comm.device_.mutex);
  if (unfinished()) comm.await();
  done = !unfinished() && !fault;
  if (fault) return comm.report(fault);
  if (!done) return Status::Ok;
  // The receiver may still need the announcement, or the message itself if it was pulled.
  if (comm.partner_ != nullptr) comm.reportedAsSent_ = comm.device_.deliveries.markNow(comm.partner_->peer);
  comm.retire(bytes, sizes);
  comm.pools_.sends.destroy(*this);
  return Status::Ok;
}

void Send::finish() {
  // Registered memory is safe from orphaned posts until it is deregistered. Other memory may be freed next.
  if (mr == nullptr) sender.device_.engine.device().endpoints.cancelOrphanedPosts();
  sender.settle(*this);
}

void Send::fail(const SharedFault& cause) {
  departure = nullptr;
  sender.abort(*this, cause);
}

Sender::Sender(DeviceComms& device, SendPools& pools, Partner& partner, uint64_t id)
    : CommBase(device, partner, id), pools_(pools) {
  device.senders.bind(id, *this);
}

Result<Sender*> Sender::open(DeviceComms& device, SendPools& pools, Partner& partner, uint64_t listener) {
  const std::optional<uint64_t> id = device.senders.reserve(++device.commsMade);
  if (!id) return failure(Status::SystemError, base::format("a device takes at most {} comms", device.senders.size()));
  auto* sender = new Sender(device, pools, partner, *id);
  sender->tell(Connect{listener, *id});
  return sender;
}

Status Sender::commit(bool& connected) {
  connected = false;
  if (fault_) return report(fault_);
  if (remoteId_ != 0) connected = tell(Commit{remoteId_});
  return Status::Ok;
}

Status Sender::send(const SendBuffer& buffer, Request*& request) {
  request = nullptr;
  const Lock lock(device_.mutex);
  fabric::MrHandle* mr = nullptr;
  if (!device_.resolve(buffer.registration, mr)) return reportForeignRegistration();
  // Only a NIC can read GPU memory, however little.
  bool bulk = buffer.bytes > (mr != nullptr && mr->isOnGpu() ? 0 : device_.eagerBytes);
  if (const Status status = check(buffer, mr, bulk); status != Status::Ok) return status;
  if (!bulk && device_.isMedium(buffer.bytes)) bulk = isGranted(buffer, mr);
  const auto mayGoEagerly = [&] { return !bulk && hasCreditFor(buffer.bytes); };
  bool eager = mayGoEagerly();
  if (partner_ != nullptr && (partner_->peer.failed() || (!bulk && !eager))) [[unlikely]] {
    device_.poll();
    eager = mayGoEagerly();
  }
  if (fault_) return report(fault_);
  if (openSends_ == kMaxSends) return Status::Ok;
  request = post(buffer, eager, bulk);
  if (++sendsSincePoll_ >= kSendsPerPoll) {
    sendsSincePoll_ = 0;
    device_.poll();
  }
  return Status::Ok;
}

Request* Sender::post(const SendBuffer& buffer, bool eager, bool bulk) try {
  Stream& stream = streams_[buffer.tag];
  const uint32_t ordinal = stream.nextOrdinal++;
  EarlyGrant* grant = stream.grants.front();
  if (grant != nullptr && grant->ordinal != ordinal) grant = nullptr;
  ++openSends_;
  Request* posted = eager ? sendEagerly(buffer, ordinal) : nullptr;
  if (posted == nullptr) posted = announce(buffer, ordinal, bulk, grant);
  if (grant != nullptr) dropGrant(*grant);
  return posted;
} catch (const std::bad_alloc&) {
  device_.engine.onOutOfMemory();
  device_.drive();  // which lets go of the buffer
  throw;
}

Status Sender::check(const SendBuffer& buffer, const fabric::MrHandle* mr, bool bulk) const {
  if (buffer.bytes > device_.maxMessageBytes) {
    return base::report(Status::InvalidArgument, "cannot send {} bytes: the limit for one message is {}", buffer.bytes,
                        device_.maxMessageBytes);
  }
  if (buffer.data == nullptr && buffer.bytes > 0) {
    return base::report(Status::InvalidArgument, "cannot send {} bytes from a null pointer", buffer.bytes);
  }
  if (!bulk) return Status::Ok;
  const bool covered =
      mr != nullptr ? mr->bytesFrom(buffer.data) >= buffer.bytes : !device_.engine.device().traits.needsLocalRegion;
  if (covered) return Status::Ok;
  return base::report(Status::InvalidArgument,
                      "cannot send {} bytes: they are not all within the memory handle's range", buffer.bytes);
}

bool Sender::isGranted(const SendBuffer& buffer, const fabric::MrHandle* mr) {
  if (mr == nullptr || mr->bytesFrom(buffer.data) < buffer.bytes) return false;
  const Stream& stream = streams_[buffer.tag];
  if (stream.grants.empty()) device_.poll();
  const EarlyGrant* grant = stream.grants.front();
  return grant != nullptr && grant->ordinal == stream.nextOrdinal && grant->capacity >= buffer.bytes;
}

bool Sender::hasCreditFor(size_t bytes) const {
  return partner_ != nullptr && eagerCost_ + eagerCost(bytes) <= kCommWindow &&
         partner_->eagerCost + eagerCost(bytes) <= kPeerWindow && !partner_->peer.channel().full();
}

// Null if the peer has failed.
Request* Sender::sendEagerly(const SendBuffer& buffer, uint32_t ordinal) {
  Partner& partner = *partner_;
  const size_t bytes = buffer.bytes;
  link::ControlChannel& channel = partner.peer.channel();
  if (!channel.sendSoon(Eager{{remoteId_, buffer.tag, ordinal}}, {buffer.data, bytes})) return nullptr;
  eagerCost_ += eagerCost(bytes);
  partner.eagerCost += eagerCost(bytes);
  EagerSend& send = pools_.eagerSends.make(*this, bytes, channel.latest());
  eagerSends_.pushBack(send);
  reportedAsSent_ = device_.deliveries.markNow(partner.peer);
  tendedAt_ = reportedAsSent_.report.at;
  return &send;
}

Request* Sender::announce(const SendBuffer& buffer, uint32_t ordinal, bool bulk, const EarlyGrant* grant) {
  Send& send = pools_.sends.make(*this);
  send.data = const_cast<std::byte*>(buffer.data);  // only ever read
  send.bytes = buffer.bytes;
  send.mr = static_cast<fabric::MrHandle*>(buffer.registration);
  send.tag = buffer.tag;
  send.ordinal = ordinal;
  send.bulk = bulk;
  send.postedAt = tendedAt_ = device_.engine.device().now();
  sends_.pushBack(send);
  streams_[send.tag].unfinished.pushBack(send);
  if (send.mr != nullptr) send.mr->addUser();
  if (bulk) partner_->mover->prepare();
  // The data first: the receiver needs the announcement only when all of it has landed.
  if (bulk && grant != nullptr && !start(send, grant->capacity, std::span(grant->terms).first(grant->termsBytes))) {
    partner_->peer.fail({Status::RemoteError, peerName() + " sent a malformed grant"});
  }
  tellSoon(Announce{idOf(send), static_cast<uint32_t>(send.bytes), bulk});
  return &send;
}

void Sender::retire(size_t bytes, int* sizes) {
  if (sizes != nullptr) *sizes = static_cast<int>(bytes);
  if (partner_ != nullptr) partner_->peer.traffic().sent.count(bytes);
  --openSends_;
}

bool Sender::start(Send& send, uint32_t capacity, std::span<const std::byte> terms) {
  if (send.bytes > capacity) return true;  // the receiver refuses it, on seeing the announcement
  send.departure = partner_->mover->depart(send, terms);
  if (send.departure == nullptr) return false;
  partner_->mover->service();
  return true;
}

void Sender::settle(Send& send) {
  send.base::Link<>::unlink();
  send.base::Link<WasPulled>::unlink();
  send.departure = nullptr;
  if (send.mr != nullptr) std::exchange(send.mr, nullptr)->removeUser();
}

void Sender::abort(Send& send, const SharedFault& fault) {
  Departure* departure = send.departure;
  settle(send);
  send.fault = fault;
  --openSends_;
  noteIfCancelling();
  if (departure != nullptr) departure->cancel();
  tell(Withdraw{idOf(send)});
}

void Sender::dropGrant(EarlyGrant& grant) {
  pools_.grants.destroy(grant);
  --earlyGrants_;
}

Send* Sender::findUnfinished(const MessageId& id) {
  return streams_[id.tag].unfinished.find([&](const Send& send) { return send.ordinal == id.ordinal; });
}

bool Sender::on(const Accept& message) {
  if (remoteId_ != 0) return false;
  remoteId_ = message.receiver;
  if (remoteId_ != 0) return true;
  fault_ = makeFault({Status::RemoteError, base::format("{} has no listener for this handle: it has been closed, or "
                                                        "the handle is stale",
                                                        peerName())});
  return true;
}

bool Sender::on(const Grant& message, std::span<const std::byte> terms) {
  if (terms.size() > kMaxTermsBytes) return false;
  Stream& stream = streams_[message.id.tag];
  if (precedes(message.id.ordinal, stream.nextOrdinal)) {
    Send* send = findUnfinished(message.id);
    if (send == nullptr || !send->bulk) return true;
    return send->departure == nullptr && start(*send, message.capacity, terms);
  }
  if (earlyGrants_ == kMaxSends) return false;
  EarlyGrant& grant = pools_.grants.make();
  grant.ordinal = message.id.ordinal;
  grant.capacity = message.capacity;
  grant.termsBytes = terms.size();
  std::copy(terms.begin(), terms.end(), grant.terms.begin());
  stream.grants.pushBack(grant);
  ++earlyGrants_;
  return true;
}

bool Sender::on(const Pull& message) {
  Send* send = findUnfinished(message.id);
  if (send == nullptr) return true;
  if (send->bulk) return false;
  partner_->pulled.pushBack(*send);
  partner_->peer.wake();
  return true;
}

void Sender::answerPulls(Partner& partner) {
  while (!partner.pulled.empty() && !partner.peer.channel().full()) {
    Send& send = *partner.pulled.popFront();
    Sender& sender = send.sender;
    if (sender.tell(Pulled{sender.idOf(send)}, {send.data, send.bytes})) sender.settle(send);
  }
}

bool Sender::on(const Refuse& message) {
  const auto sameOrdinal = [&](const EarlyGrant& grant) { return grant.ordinal == message.id.ordinal; };
  if (EarlyGrant* grant = streams_[message.id.tag].grants.find(sameOrdinal)) dropGrant(*grant);
  Send* send = findUnfinished(message.id);
  if (send == nullptr) return true;
  if (message.tooLarge) {
    abort(*send, makeFault({Status::InvalidUsage,
                            base::format("a send of {} bytes (tag {}) is larger than its receive of {} at {}",
                                         send->bytes, send->tag, message.capacity, peerName())}));
  } else {
    abort(*send,
          faultFor({Status::RemoteError,
                    base::format("{} gave up the receive for a send. Likely cause: that rank is aborting; see its log",
                                 peerName())}));
  }
  return true;
}

bool Sender::on(const Credit& message) {
  if (message.cost > eagerCost_) return false;
  eagerCost_ -= message.cost;
  partner_->eagerCost -= message.cost;
  return true;
}

// A send that is under way and was not refused has been received, and only its confirmation is still to come.
bool Sender::on(const ReceiverClosed& /*message*/) {
  fault_ = makeFault({Status::RemoteError, base::format("{} has closed its end of the connection. Likely cause: that "
                                                        "rank aborted or finished early; see its log",
                                                        peerName())});
  receiverClosed_ = true;
  partner_->eagerCost -= std::exchange(eagerCost_, 0);
  for (Send& send : sends_) {
    if (send.unfinished() && send.departure == nullptr) abort(send, fault_);
  }
  return true;
}

void Sender::endRequests(const CancelFilter& filter, const SharedFault& fault) {
  for (Send& send : sends_) {
    if (send.unfinished() && filter.hits(send)) abort(send, fault);
  }
}

// What outlived the receiver's close has arrived, even if the peer is gone before the fabric confirms it.
void Sender::endAllRequests(const SharedFault& fault) {
  for (Send& send : sends_) {
    if (!send.unfinished()) continue;
    if (Departure* departure = receiverClosed_ ? send.departure : nullptr) {
      settle(send);
      departure->cancel();
    } else {
      abort(send, fault);
    }
  }
}

void Sender::close() {
  const Lock lock(device_.mutex);
  dispose();
}

void Sender::onPeerFailed(const SharedFault& fault) {
  lostMessages_ = !receiverClosed_ && !partner_->peer.channel().isAcknowledged(reportedAsSent_.sequence);
  CommBase::onPeerFailed(fault);
}

void Sender::handOverDelivery() {
  noteIfCancelling();
  if (isPassive() || receiverClosed_) return;
  if (lostMessages_) device_.deliveries.reportLoss(reportedAsSent_, *fault_);
  if (partner_ != nullptr) device_.deliveries.add(partner_->peer, reportedAsSent_, Deliveries::Content::Messages);
}

void Sender::dispose() {
  handOverDelivery();
  endAllRequests(device_.closed);
  if (remoteId_ != 0) tell(SenderClosed{remoteId_});
  if (partner_ != nullptr) partner_->eagerCost -= eagerCost_;
  while (EagerSend* send = eagerSends_.front()) pools_.eagerSends.destroy(*send);
  while (Send* send = sends_.front()) pools_.sends.destroy(*send);
  for (auto& [tag, stream] : streams_) {
    while (EarlyGrant* grant = stream.grants.front()) dropGrant(*grant);
  }
  device_.senders.erase(id_);
  delete this;
}

}  // namespace weft::p2p
