#include "p2p/receiver.h"

#include <algorithm>
#include <utility>

#include "base/try.h"
#include "base/word_copy.h"

namespace weft::p2p {

[[gnu::flatten]] void PostedBuffer::sendGrant(std::span<const std::byte> body) {
  Receiver& receiver = receive->receiver;
  if (mr->isOnGpu()) [[unlikely]]
    return sendGpuGrant(body);
  receiver.sendToPeerSoon(Grant{receiver.idOf(*this), static_cast<uint32_t>(target.bytes)}, body);
}

void PostedBuffer::sendGpuGrant(std::span<const std::byte> body) {
  Receiver& receiver = receive->receiver;
  receiver.sendToPeerSoon(GpuGrant{{receiver.idOf(*this), static_cast<uint32_t>(target.bytes)}}, body);
}

void PostedBuffer::finish(fabric::NicSet nics) {
  WEFT_ASSERT(state == BufferState::Receiving, "a bulk message finishes only after it has been announced");
  bulk = nullptr;
  Receiver& comm = receive->receiver;
  if (bounce != nullptr) base::copyWholeWords(data, {target.data, target.bytes});
  if (isOnGpu()) comm.device_.flusher.noteWrites(*mr, nics);
  comm.lastBulk_ = comm.device_.deliveries.markNow(comm.peer()).report;
  comm.setState(*this, BufferState::Done);
}

void PostedBuffer::fail(const base::SharedFault& fault) {
  bulk = nullptr;
  receive->receiver.fail(*receive, fault);
}

void PostedBuffer::onCopied(size_t nic) {
  copy = nullptr;
  receive->receiver.device_.flusher.noteWrites(*mr, fabric::nicBit(nic));
  receive->receiver.setState(*this, BufferState::Done);
}

void PostedBuffer::onCopyFailed(const base::SharedFault& fault) {
  copy = nullptr;
  receive->receiver.fail(*receive, fault);
}

Status Receive::test(bool& done, int* sizes) {
  Receiver& comm = receiver;
  done = false;
  if (!hasEnded.load(std::memory_order_relaxed) && comm.anotherThreadPolls()) return Status::Ok;
  const Lock lock(comm.device_.engine.mutex());
  if (unfinished > 0) comm.makeProgress();
  done = unfinished == 0 && !fault;
  if (fault) return comm.reportOnceReleased(fault);
  if (!done) return Status::Ok;
  for (const PostedBuffer& buffer : buffers) {
    if (sizes != nullptr) *sizes++ = static_cast<int>(buffer.target.bytes);
    if (comm.peerComms_ != nullptr) comm.peer().traffic().received.count(buffer.target.bytes);
  }
  --comm.openReceives_;
  comm.device_.receivePool.destroy(*this);
  return Status::Ok;
}

Receiver::Receiver(DeviceComms& device, PeerComms& peerComms, uint64_t id, const Connect& request)
    : CommImpl(device, peerComms, id),
      listener_(request.listener),
      lowLatency_(device.engine.traits(), device.engine.setup().lowLatencyBuffers),
      bounceBuffers_(device.engine) {
  remoteId_ = request.sender;
  device.receivers.bind(id, *this);
}

Receiver* Receiver::open(DeviceComms& device, PeerComms& peerComms, const Connect& request) {
  const std::optional<uint64_t> id = device.receivers.reserve(++device.commsMade);
  return id ? new Receiver(device, peerComms, *id, request) : nullptr;
}

Status Receiver::registerMemory(const Memory& memory, Registration*& registration) {
  const Status status = device_.registerMemory(memory, registration);
  const Lock lock(device_.engine.mutex());
  lowLatency_.onRegistered(registration);
  return status;
}

Status Receiver::flush(std::span<const ReceiveBuffer> buffers, Request*& request) {
  return device_.flusher.flush(this, buffers, request);
}

bool Receiver::senderHasClosed() {
  const Lock lock(device_.engine.mutex());
  return senderHasClosed_ && !lostAMessage_;
}

Status Receiver::receive(std::span<const ReceiveBuffer> group, Request*& request) {
  request = nullptr;
  const Lock lock(device_.engine.mutex());
  device_.engine.notePost();
  WEFT_TRY(check(group));
  if (fault_ && unexpectedCount_ == 0) return report(fault_);
  if (openReceives_ < kMaxReceives) request = &post(group);
  return Status::Ok;
}

Status Receiver::check(std::span<const ReceiveBuffer> group) const {
  if (group.empty() || group.size() > kMaxGroup) {
    return base::report(Status::InvalidArgument, "a receive takes 1 to {} buffers, not {}", kMaxGroup, group.size());
  }
  for (const ReceiveBuffer& buffer : group) {
    fabric::MrHandle* mr = nullptr;
    WEFT_TRY(device_.engine.mrCache().resolve(buffer.registration, mr));
    if (mr != nullptr && mr->isOnGpu()) WEFT_TRY(lowLatency_.checkOnGpu(*mr, buffer.polled));
    if (buffer.data == nullptr && buffer.bytes > 0) {
      return base::report(Status::InvalidArgument, "cannot receive {} bytes at a null pointer", buffer.bytes);
    }
  }
  return Status::Ok;
}

Receive& Receiver::post(std::span<const ReceiveBuffer> group) try {
  Receive& receive = device_.receivePool.make(*this);
  receives_.pushBack(receive);
  ++openReceives_;
  receive.unfinished = group.size();
  receive.postedAt = tendedAt_ = device_.engine.now();
  for (const ReceiveBuffer& given : group) {
    PostedBuffer& buffer = receive.buffers.push(receive);
    buffer.data = given.data;
    buffer.capacity = std::min(given.bytes, device_.maxMessageBytes);
    buffer.mr = static_cast<fabric::MrHandle*>(given.registration);
    buffer.tag = given.tag;
    buffer.markedPolled = given.polled;
    post(buffer);
  }
  return receive;
} catch (const std::bad_alloc&) {
  device_.engine.onOutOfMemory();
  device_.engine.drive();  // which tears the peer down, and so lets go of the buffers
  throw;
}

void Receiver::post(PostedBuffer& buffer) {
  Stream& stream = streams_[buffer.tag];
  buffer.ordinal = stream.nextPosted++;
  if (!buffer.receive->fault) setState(buffer, BufferState::Waiting);
  if (UnexpectedMessage* message = stream.unexpected.front()) return matchUnexpected(buffer, *message);
  if (fault_) return fail(*buffer.receive, fault_);
  // NCCL posts large buffers for small messages too, and a grant that is not used costs as much as a message.
  if (stream.recentlyBulk != 0 && buffer.mr != nullptr && buffer.isPending()) grantEarly(buffer);
}

void Receiver::grantEarly(PostedBuffer& buffer) {
  const size_t writable = std::min(buffer.capacity, buffer.mr->bytesFrom(buffer.data));
  const bool mayComeInBulk = writable > (buffer.isOnGpu() ? 0 : device_.eagerBytes);
  if (mayComeInBulk ? !needsBounceBuffer(buffer) : device_.isMedium(writable) && !lowLatency_.mayBePolled(buffer)) {
    buffer.target = {buffer.data, writable, buffer.mr};
    buffer.bulk = &peerComms_->bulk.receiver.makeRecv(buffer);
    buffer.bulk->grantEarly();
  }
}

// The whole receive ends with its first failure, so that none of its buffers is written after the error is reported.
// A Refuse is queued before the fence, so the sender reads it before it can write on a new lane.
void Receiver::fail(Receive& receive, const base::SharedFault& fault) {
  if (receive.fault) return;
  receive.fault = fault;
  receive.hasEnded.store(true, std::memory_order_relaxed);
  --openReceives_;
  for (PostedBuffer& buffer : receive.buffers) {
    if (!buffer.isPending()) continue;
    const bool isAnnounced = buffer.state == BufferState::Pulling || buffer.state == BufferState::Receiving;
    if (isAnnounced || buffer.bulk != nullptr) sendToPeer(Refuse{idOf(buffer)});
    cancelBulk(buffer, SenderMayWrite::Yes);
    if (buffer.copy != nullptr) std::exchange(buffer.copy, nullptr)->cancel();
    setState(buffer, BufferState::Done);
  }
}

void Receiver::cancelRequests(const CancelFilter& filter, const base::SharedFault& fault) {
  const auto matches = [&](const PostedBuffer& buffer) {
    return buffer.isPending() && filter.matches({buffer.data, buffer.capacity, buffer.mr});
  };
  for (Receive& receive : receives_) {
    if (std::ranges::none_of(receive.buffers, matches)) continue;
    noteIfCancelling();
    fail(receive, fault);
  }
}

bool Receiver::isSlowToCancel(const fabric::MrHandle* mr) const {
  const auto isGranted = [&](const PostedBuffer& buffer) {
    return buffer.bulk != nullptr && (mr == nullptr || buffer.mr == mr);
  };
  const auto needsFence = [&](const Receive& receive) { return std::ranges::any_of(receive.buffers, isGranted); };
  return peerComms_ != nullptr && receives_.find(needsFence) != nullptr && !peer().inLanes().isQuickToFence();
}

bool Receiver::hasHeldBuffers() const {
  const auto isHeld = [&](const PostedBuffer& buffer) {
    // An eager message for host memory gives the target only a size.
    return buffer.target.data != nullptr && device_.engine.holds({buffer.target.data, buffer.target.bytes});
  };
  const auto hasHeld = [&](const Receive& receive) {
    return receive.fault && std::ranges::any_of(receive.buffers, isHeld);
  };
  return device_.engine.traits().closesLate && receives_.find(hasHeld) != nullptr;
}

void Receiver::failAllRequests(const base::SharedFault& fault) {
  Link<OwingCredit>::unlink();
  // A copy to the GPU needs the sender no more, so only our own close ends it.
  const auto mustEnd = [&](const PostedBuffer& buffer) {
    return buffer.isPending() && (buffer.state != BufferState::Copying || fault == device_.closed);
  };
  for (Receive& receive : receives_) {
    if (std::ranges::any_of(receive.buffers, mustEnd)) fail(receive, fault);
  }
}

// A bulk send finishes only when the network confirms it to the sender, or we do. If a heartbeat has gone there and
// back since the last one arrived, the network's confirmation has got through too.
bool Receiver::senderMayLackConfirmation() const {
  return !fault_ && !passive_ && lastBulk_.at != link::Time{} && peer().heardUpTo() <= lastBulk_.at;
}

void Receiver::awaitAcknowledgement() {
  device_.deliveries.add(peer(), {peer().latestSequence(), lastBulk_}, Deliveries::Content::Confirmation);
}

void Receiver::prepareToExit() {
  noteIfCancelling();
  if (!hasRequests() && senderMayLackConfirmation() && sendToPeer(AllReceived{remoteId_})) awaitAcknowledgement();
}

void Receiver::destroy() {
  noteIfCancelling();
  const bool confirms = senderMayLackConfirmation();
  fault_ = device_.closed;
  while (Receive* receive = receives_.front()) {
    fail(*receive, fault_);
    device_.receivePool.destroy(*receive);
  }
  device_.flusher.dropFlushesOf(this);
  if (sendToPeer(ReceiverClosed{remoteId_}) && confirms) awaitAcknowledgement();
  for (auto& [tag, stream] : streams_) {
    while (UnexpectedMessage* message = stream.unexpected.front()) discard(*message);
  }
  device_.receivers.erase(id_);
  delete this;
}

std::optional<OldestRequest> Receiver::oldestRequest() const {
  if (passive_) return std::nullopt;  // CollNet keeps receives posted that nobody waits for
  for (const Receive& receive : receives_) {
    for (const PostedBuffer& buffer : receive.buffers) {
      if (!buffer.isPending()) continue;
      return OldestRequest{false, buffer.state != BufferState::Waiting, buffer.tag, buffer.ordinal, receive.postedAt};
    }
  }
  return std::nullopt;
}

}  // namespace weft::p2p
