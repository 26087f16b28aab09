#include "p2p/sender.h"

#include <algorithm>
#include <utility>

#include "base/try.h"

namespace weft::p2p {
namespace {

// An eager send is done at once, so a caller that only sends would never poll, and never see acknowledgements.
constexpr unsigned kSendsPerPoll = 16;

}  // namespace

Status EagerSend::test(bool& done, int* sizes) {
  Sender& comm = sender;
  const Lock lock(comm.device_.engine.mutex());
  done = true;
  if (comm.peerComms_ != nullptr) comm.peer().postThrough(sequence);  // the caller may not poll again
  comm.reportDone(bytes, sizes);
  comm.device_.eagerSendPool.destroy(*this);
  return Status::Ok;
}

Status Send::test(bool& done, int* sizes) {
  Sender& comm = sender;
  done = false;
  if (!hasEnded.load(std::memory_order_relaxed) && comm.anotherThreadPolls()) return Status::Ok;
  const Lock lock(comm.device_.engine.mutex());
  if (unfinished()) comm.makeProgress();
  done = !unfinished() && !fault;
  if (fault) return comm.reportOnceReleased(fault);
  if (done && !wasRegistered && comm.isHeld(*this)) [[unlikely]] {
    done = false;
    comm.makeProgress();
  }
  if (!done) return Status::Ok;
  // The receiver may still need the announcement, or the message itself if it was pulled.
  if (comm.peerComms_ != nullptr) comm.reportedAsSent_ = comm.device_.deliveries.markNow(comm.peer());
  comm.reportDone(source.bytes, sizes);
  comm.device_.sendPool.destroy(*this);
  return Status::Ok;
}

void Send::finish() {
  // Registered memory stays valid until it is deregistered. Other memory may be freed as soon as this send is tested.
  if (source.mr == nullptr) sender.peer().releaseSource(source);
  bulk = nullptr;
  sender.markFinished(*this);
}

Sender::Sender(DeviceComms& device, PeerComms& peerComms, uint64_t id)
    : CommImpl(device, peerComms, id), seeksGrantAbove_(device.mediumAbove) {
  device.senders.bind(id, *this);
}

Result<Sender*> Sender::open(DeviceComms& device, PeerComms& peerComms, uint64_t listener) {
  const std::optional<uint64_t> id = device.senders.reserve(++device.commsMade);
  if (!id) return weft::fail(Status::SystemError, "a device takes at most {} comms", device.senders.size());
  auto* sender = new Sender(device, peerComms, *id);
  sender->sendToPeer(Connect{listener, *id});
  return sender;
}

Status Sender::commit(bool& connected) {
  connected = false;
  if (fault_) return report(fault_);
  if (remoteId_ != 0) connected = sendToPeer(Commit{remoteId_});
  return Status::Ok;
}

Status Sender::send(const SendBuffer& buffer, Request*& request) {
  request = nullptr;
  const Lock lock(device_.engine.mutex());
  device_.engine.notePost();
  fabric::MrHandle* mr = nullptr;
  WEFT_TRY(device_.engine.mrCache().resolve(buffer.registration, mr));
  // Only a NIC can read GPU memory, however little.
  bool isBulk = buffer.bytes > (mr != nullptr && mr->isOnGpu() ? 0 : device_.eagerBytes);
  WEFT_TRY(check(buffer, mr, isBulk));
  if (!isBulk && buffer.bytes > seeksGrantAbove_) isBulk = pollForGrant(buffer, mr);
  const auto mayGoEagerly = [&] { return !isBulk && hasCreditFor(buffer.bytes); };
  bool isEager = mayGoEagerly();
  if (peerComms_ != nullptr && (peer().failed() || (!isBulk && !isEager))) [[unlikely]] {
    device_.engine.poll();
    isEager = mayGoEagerly();
    // If its teardown has been put off, the caller tries again until there is an error to report.
    if (!fault_ && peerComms_ != nullptr && peer().failed()) return Status::Ok;
  }
  if (fault_) return report(fault_);
  if (openSends_ == kMaxSends) return Status::Ok;
  request = post(buffer, isEager, isBulk);
  if (++sendsSincePoll_ >= kSendsPerPoll) {
    sendsSincePoll_ = 0;
    device_.engine.poll();
  }
  return Status::Ok;
}

Request* Sender::post(const SendBuffer& buffer, bool isEager, bool isBulk) try {
  Stream& stream = streams_[buffer.tag];
  const uint32_t ordinal = stream.nextOrdinal++;
  EarlyGrant* grant = stream.grants.front();
  if (grant != nullptr && grant->ordinal != ordinal) grant = nullptr;
  ++openSends_;
  Request* posted = isEager ? sendEagerly(buffer, ordinal) : nullptr;
  if (posted == nullptr) posted = announce(buffer, ordinal, isBulk, grant);
  if (grant != nullptr) dropGrant(*grant);
  return posted;
} catch (const std::bad_alloc&) {
  device_.engine.onOutOfMemory();
  device_.engine.drive();  // which tears the peer down, and so lets go of the buffer
  throw;
}

Status Sender::check(const SendBuffer& buffer, const fabric::MrHandle* mr, bool isBulk) const {
  if (buffer.bytes > device_.maxMessageBytes) {
    return base::report(Status::InvalidArgument, "cannot send {} bytes: the limit for one message is {}", buffer.bytes,
                        device_.maxMessageBytes);
  }
  if (buffer.data == nullptr && buffer.bytes > 0) {
    return base::report(Status::InvalidArgument, "cannot send {} bytes from a null pointer", buffer.bytes);
  }
  if (!isBulk) return Status::Ok;
  const bool covered =
      mr != nullptr ? mr->bytesFrom(buffer.data) >= buffer.bytes : !device_.engine.traits().needsLocalRegion;
  if (covered) return Status::Ok;
  return base::report(Status::InvalidArgument,
                      "cannot send {} bytes: they are not all within the memory handle's range", buffer.bytes);
}

bool Sender::pollForGrant(const SendBuffer& buffer, const fabric::MrHandle* mr) {
  if (mr == nullptr || mr->bytesFrom(buffer.data) < buffer.bytes) return false;
  const Stream& stream = streams_[buffer.tag];
  if (stream.grants.empty()) device_.engine.poll();
  const EarlyGrant* grant = stream.grants.front();
  return grant != nullptr && grant->ordinal == stream.nextOrdinal && grant->capacity >= buffer.bytes &&
         (grant->onGpu || device_.isMedium(buffer.bytes));
}

bool Sender::hasCreditFor(size_t bytes) const {
  return peerComms_ != nullptr && eagerCost_ + eagerCost(bytes) <= kCommWindow &&
         peerComms_->eagerCost + eagerCost(bytes) <= kPeerWindow && !peer().isChannelFull();
}

// Null if the peer has failed.
Request* Sender::sendEagerly(const SendBuffer& buffer, uint32_t ordinal) {
  PeerComms& peerComms = *peerComms_;
  link::Peer& peer = peerComms.peer;
  const size_t bytes = buffer.bytes;
  if (!peer.sendSoon(Eager{{remoteId_, buffer.tag, ordinal}}, {buffer.data, bytes})) return nullptr;
  eagerCost_ += eagerCost(bytes);
  peerComms.eagerCost += eagerCost(bytes);
  EagerSend& send = device_.eagerSendPool.make(*this, bytes, peer.latestSequence());
  eagerSends_.pushBack(send);
  reportedAsSent_ = device_.deliveries.markNow(peer);
  tendedAt_ = reportedAsSent_.report.at;
  return &send;
}

Request* Sender::announce(const SendBuffer& buffer, uint32_t ordinal, bool isBulk, const EarlyGrant* grant) {
  Send& send = device_.sendPool.make(*this);
  // The source is only ever read.
  send.source = {const_cast<std::byte*>(buffer.data), buffer.bytes,
                 static_cast<fabric::MrHandle*>(buffer.registration)};
  send.tag = buffer.tag;
  send.ordinal = ordinal;
  send.isBulk = isBulk;
  send.wasRegistered = send.source.mr != nullptr;
  send.postedAt = tendedAt_ = device_.engine.now();
  sends_.pushBack(send);
  streams_[send.tag].unfinished.pushBack(send);
  if (send.source.mr != nullptr) send.source.mr->addUser();
  if (isBulk) peerComms_->bulk.sender.prepare();
  // The data first: the receiver needs the announcement only when all of it has landed.
  if (isBulk && grant != nullptr && !startBulk(send, grant->capacity, std::span(grant->body).first(grant->bodyBytes))) {
    peer().fail({Status::RemoteError, peerName() + " sent a malformed grant"});
  }
  sendToPeerSoon(Announce{idOf(send), static_cast<uint32_t>(buffer.bytes), isBulk});
  return &send;
}

bool Sender::startBulk(Send& send, uint32_t capacity, std::span<const std::byte> grantBody) {
  if (send.source.bytes > capacity) return true;  // the receiver refuses it, on seeing the announcement
  send.bulk = peerComms_->bulk.sender.makeSend(send, grantBody);
  if (send.bulk == nullptr) return false;
  send.bulk->start();
  return true;
}

// Cancels the bulk transfer, if one is still under way.
void Sender::markFinished(Send& send) {
  send.base::Link<>::unlink();
  send.base::Link<WasPulled>::unlink();
  send.hasEnded.store(true, std::memory_order_relaxed);
  if (send.bulk != nullptr) std::exchange(send.bulk, nullptr)->cancel();
  if (send.source.mr != nullptr) std::exchange(send.source.mr, nullptr)->removeUser();
}

// The Withdraw follows the lanes' fences, so when the receiver reads it, nothing of this send can land any more.
void Sender::fail(Send& send, const base::SharedFault& fault) {
  send.fault = fault;
  --openSends_;
  markFinished(send);
  sendToPeer(Withdraw{idOf(send)});
}

void Sender::reportDone(size_t bytes, int* sizes) {
  if (sizes != nullptr) *sizes = static_cast<int>(bytes);
  if (peerComms_ != nullptr) peer().traffic().sent.count(bytes);
  --openSends_;
}

void Sender::dropGrant(EarlyGrant& grant) {
  device_.grantPool.destroy(grant);
  --earlyGrants_;
}

Send* Sender::findUnfinished(const MessageId& id) {
  return streams_[id.tag].unfinished.find([&](const Send& send) { return send.ordinal == id.ordinal; });
}

bool Sender::on(const Accept& message) {
  if (remoteId_ != 0) return false;
  remoteId_ = message.receiver;
  if (remoteId_ != 0) return true;
  fault_ = base::makeFault(Status::RemoteError,
                           "{} has no listener for this handle: it has been closed, or "
                           "the handle is stale",
                           peerName());
  return true;
}

bool Sender::on(const Grant& message, std::span<const std::byte> body) {
  if (body.size() > Grant::kMaxBodyBytes) return false;
  Stream& stream = streams_[message.id.tag];
  if (precedes(message.id.ordinal, stream.nextOrdinal)) {
    Send* send = findUnfinished(message.id);
    if (send == nullptr || !send->isBulk) return true;
    return send->bulk == nullptr && startBulk(*send, message.capacity, body);
  }
  if (earlyGrants_ == kMaxSends) return false;
  EarlyGrant& grant = device_.grantPool.make();
  grant.ordinal = message.id.ordinal;
  grant.capacity = message.capacity;
  grant.bodyBytes = body.size();
  std::copy(body.begin(), body.end(), grant.body.begin());
  stream.grants.pushBack(grant);
  ++earlyGrants_;
  return true;
}

bool Sender::on(const GpuGrant& message, std::span<const std::byte> body) {
  seeksGrantAbove_ = 0;
  if (!on(static_cast<const Grant&>(message), body)) return false;
  EarlyGrant* kept = streams_[message.id.tag].grants.back();
  if (kept != nullptr && kept->ordinal == message.id.ordinal) kept->onGpu = true;
  return true;
}

bool Sender::on(const Pull& message) {
  Send* send = findUnfinished(message.id);
  if (send == nullptr) return true;
  if (send->isBulk) return false;
  peerComms_->pulled.pushBack(*send);
  peer().wake();
  return true;
}

void Sender::answerPulls(PeerComms& peerComms) {
  while (!peerComms.pulled.empty() && !peerComms.peer.isChannelFull()) {
    Send& send = *peerComms.pulled.popFront();
    Sender& sender = send.sender;
    if (sender.sendToPeer(Pulled{sender.idOf(send)}, {send.source.data, send.source.bytes})) sender.markFinished(send);
  }
}

bool Sender::on(const Refuse& message) {
  const auto sameOrdinal = [&](const EarlyGrant& grant) { return grant.ordinal == message.id.ordinal; };
  if (EarlyGrant* grant = streams_[message.id.tag].grants.find(sameOrdinal)) dropGrant(*grant);
  Send* send = findUnfinished(message.id);
  if (send == nullptr) return true;
  if (message.tooLarge) {
    fail(*send,
         base::makeFault(Status::InvalidUsage, "a send of {} bytes (tag {}) is larger than its receive of {} at {}",
                         send->source.bytes, send->tag, message.capacity, peerName()));
  } else {
    fail(*send,
         faultFor({Status::RemoteError,
                   base::format("{} gave up the receive for a send. Likely cause: that rank is aborting; see its log",
                                peerName())}));
  }
  return true;
}

bool Sender::on(const Credit& message) {
  if (message.cost > eagerCost_) return false;
  eagerCost_ -= message.cost;
  peerComms_->eagerCost -= message.cost;
  return true;
}

bool Sender::on(const AllReceived& /*message*/) {
  for (Send& send : sends_) send.hasArrived = send.bulk != nullptr;
  return true;
}

bool Sender::on(const ReceiverClosed& /*message*/) {
  fault_ = otherEndClosed();
  receiverClosed_ = true;
  peerComms_->eagerCost -= std::exchange(eagerCost_, 0);
  on(AllReceived{});
  for (Send& send : sends_) {
    if (send.unfinished() && !send.hasArrived) fail(send, fault_);
  }
  return true;
}

void Sender::cancelRequests(const CancelFilter& filter, const base::SharedFault& fault) {
  for (Send& send : sends_) {
    if (!send.unfinished() || !filter.matches(send.source)) continue;
    noteIfCancelling();
    fail(send, fault);
  }
}

// The registration of a send that has succeeded does the waiting, if it has one.
bool Sender::isHeld(const Send& send) const {
  return device_.engine.traits().closesLate && (send.fault || !send.wasRegistered) &&
         device_.engine.holds({send.source.data, send.source.bytes});
}

bool Sender::hasHeldBuffers() const {
  return sends_.find([&](const Send& send) { return isHeld(send); }) != nullptr;
}

void Sender::failAllRequests(const base::SharedFault& fault) {
  for (Send& send : sends_) {
    if (!send.unfinished()) continue;
    if (send.hasArrived) {
      markFinished(send);
    } else {
      fail(send, fault);
    }
  }
}

void Sender::onPeerFailed(const base::SharedFault& fault) {
  lostMessages_ = !receiverClosed_ && !peer().isAcknowledged(reportedAsSent_.sequence);
  CommBase::onPeerFailed(fault);
}

void Sender::prepareToExit() {
  noteIfCancelling();
  if (passive_ || receiverClosed_) return;
  if (lostMessages_) device_.deliveries.reportLoss(reportedAsSent_, *fault_);
  if (peerComms_ != nullptr) device_.deliveries.add(peer(), reportedAsSent_, Deliveries::Content::Messages);
}

void Sender::destroy() {
  prepareToExit();  // the process may end next
  failAllRequests(device_.closed);
  if (remoteId_ != 0) sendToPeer(SenderClosed{remoteId_});
  if (peerComms_ != nullptr) peerComms_->eagerCost -= eagerCost_;
  while (EagerSend* send = eagerSends_.front()) device_.eagerSendPool.destroy(*send);
  while (Send* send = sends_.front()) device_.sendPool.destroy(*send);
  for (auto& [tag, stream] : streams_) {
    while (EarlyGrant* grant = stream.grants.front()) dropGrant(*grant);
  }
  device_.senders.erase(id_);
  delete this;
}

std::optional<OldestRequest> Sender::oldestRequest() const {
  const Send* send = sends_.find([](const Send& candidate) { return candidate.unfinished(); });
  if (send == nullptr) return std::nullopt;
  const bool isMatched = send->bulk != nullptr || send->base::Link<WasPulled>::linked();
  return OldestRequest{true, isMatched, send->tag, send->ordinal, send->postedAt};
}

}  // namespace weft::p2p
