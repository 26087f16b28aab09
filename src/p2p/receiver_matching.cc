// How the sender's messages meet a receiver's buffers, whichever comes first.
#include "base/word_copy.h"
#include "p2p/receiver.h"

namespace weft::p2p {
namespace {

// A sender keeps far below this: its window, its open sends, and those that it has withdrawn.
constexpr size_t kMostUnexpectedMessages = size_t{1} << 16;

}  // namespace

bool Receiver::on(const Eager& message, std::span<const std::byte> payload) {
  return payload.size() <= device_.eagerBytes && arrive(message.id, payload.size(), false, &payload);
}

bool Receiver::on(const Announce& message) {
  return (message.bulk || message.bytes <= device_.eagerBytes) &&
         arrive(message.id, message.bytes, message.bulk, nullptr);
}

bool Receiver::arrive(const MessageId& id, size_t bytes, bool isBulk, const std::span<const std::byte>* payload) {
  Stream& stream = streams_[id.tag];
  if (fault_ || id.ordinal != stream.nextArriving++) return false;
  stream.recentlyBulk = static_cast<uint8_t>(stream.recentlyBulk << 1 | (isBulk || device_.isMedium(bytes) ? 1 : 0));
  if (!precedes(id.ordinal, stream.nextPosted)) return keep(stream, id.ordinal, bytes, isBulk, payload);
  PostedBuffer* buffer = stream.waiting.front();
  const bool cancelled = buffer == nullptr || buffer->ordinal != id.ordinal;
  if (payload != nullptr) {
    if (!cancelled) copyOut(*buffer, *payload);
    oweCredit(bytes);
  } else if (cancelled) {
    sendToPeer(Refuse{{remoteId_, id.tag, id.ordinal}});
  } else {
    expect(*buffer, bytes, isBulk);
  }
  return true;
}

bool Receiver::keep(Stream& stream, uint32_t ordinal, size_t bytes, bool isBulk,
                    const std::span<const std::byte>* payload) {
  const size_t cost = payload != nullptr ? eagerCost(bytes) : 0;
  if (unexpectedCount_ == kMostUnexpectedMessages || unexpectedCost_ + cost > kCommWindow) return false;
  link::PacketPool& packets = device_.engine.packets();
  link::Packet* copy = payload != nullptr ? packets.copyOf(*payload) : nullptr;
  if (payload != nullptr && copy == nullptr) {
    peer().fail(packets.shortage());
    return true;
  }
  UnexpectedMessage& message = device_.unexpectedPool.make();
  message.ordinal = ordinal;
  message.bytes = bytes;
  message.payload = copy;
  message.isBulk = isBulk;
  stream.unexpected.pushBack(message);
  ++unexpectedCount_;
  unexpectedCost_ += cost;
  return true;
}

void Receiver::matchUnexpected(PostedBuffer& buffer, UnexpectedMessage& message) {
  if (!buffer.isPending()) {
    // An earlier buffer of its receive has failed. This one still uses up its message.
    if (message.payload == nullptr) sendToPeer(Refuse{idOf(buffer)});
  } else if (message.payload != nullptr) {
    copyOut(buffer, message.payload->span());
  } else if (fault_ || message.withdrawn) {
    fail(*buffer.receive, fault_ ? fault_ : withdrawal());
  } else {
    expect(buffer, message.bytes, message.isBulk);
  }
  discard(message);
}

void Receiver::discard(UnexpectedMessage& message) {
  if (message.payload != nullptr) {
    message.payload->release();
    unexpectedCost_ -= eagerCost(message.bytes);
    oweCredit(message.bytes);
  }
  device_.unexpectedPool.destroy(message);
  --unexpectedCount_;
}

// The message came on the control channel, so the sender has dropped any grant for it unused.
void Receiver::copyOut(PostedBuffer& buffer, std::span<const std::byte> payload) {
  if (payload.size() > buffer.capacity) return refuseTooLarge(buffer, payload.size());
  cancelBulk(buffer, SenderMayWrite::No);
  buffer.target.bytes = payload.size();
  if (buffer.isOnGpu() && !payload.empty()) return copyToGpu(buffer, payload);
  // What a passive comm receives, the CPU reads next, so that should stay in its caches.
  if (payload.size() >= device_.streamedFrom && !passive_ && !lowLatency_.mayBePolled(buffer)) [[unlikely]] {
    base::streamWholeWords(buffer.data, payload);
  } else {
    base::copyWholeWords(buffer.data, payload);
  }
  setState(buffer, BufferState::Done);
}

void Receiver::copyToGpu(PostedBuffer& buffer, std::span<const std::byte> payload) {
  if (!checkRegistered(buffer, payload.size())) return;
  streams_[buffer.tag].recentlyBulk |= 1;  // a grant in time would have saved this copy
  setState(buffer, BufferState::Copying);
  buffer.target = {buffer.data, payload.size(), buffer.mr};
  const Result<gpudirect::Copier::Copy*> copy = device_.copier.start(payload, buffer.target, buffer);
  if (!copy) return fail(*buffer.receive, faultFor(copy.error()));
  buffer.copy = *copy;
}

void Receiver::expect(PostedBuffer& buffer, size_t bytes, bool isBulk) {
  if (bytes > buffer.capacity) return refuseTooLarge(buffer, bytes);
  setState(buffer, isBulk ? BufferState::Receiving : BufferState::Pulling);
  buffer.target = {buffer.data, bytes, buffer.mr};
  if (!isBulk) {
    cancelBulk(buffer, SenderMayWrite::No);
    returnCredit();
    sendToPeer(Pull{idOf(buffer)});
    return;
  }
  if (!checkRegistered(buffer, bytes)) return;
  if (buffer.bulk == nullptr && needsBounceBuffer(buffer)) {
    const Result<BounceBuffers::Buffer*> bounce = bounceBuffers_.take(bytes);
    if (!bounce) return fail(*buffer.receive, faultFor(bounce.error()));
    buffer.bounce = *bounce;
    buffer.target = {buffer.bounce->data, bytes, buffer.bounce->mr};
  }
  if (buffer.bulk == nullptr) buffer.bulk = &peerComms_->bulk.receiver.makeRecv(buffer);
  buffer.bulk->expect();
}

// Here and in checkRegistered no fence is needed: a sender does not use a grant that is too small for its message.
void Receiver::refuseTooLarge(PostedBuffer& buffer, size_t bytes) {
  cancelBulk(buffer, SenderMayWrite::No);
  sendToPeer(Refuse{idOf(buffer), true, static_cast<uint32_t>(buffer.capacity)});
  fail(*buffer.receive, base::makeFault(Status::InvalidUsage,
                                        "{} sent {} bytes (tag {}) to a receive of only {}. Likely cause: the ranks "
                                        "disagree on a collective's size, or on NCCL's settings",
                                        peerName(), bytes, buffer.tag, buffer.capacity));
}

// Fails the receive if the message would reach past its registration.
bool Receiver::checkRegistered(PostedBuffer& buffer, size_t bytes) {
  if (buffer.mr != nullptr && buffer.mr->bytesFrom(buffer.data) >= bytes) return true;
  cancelBulk(buffer, SenderMayWrite::No);
  fail(*buffer.receive,
       base::makeFault(Status::InvalidArgument,
                       "cannot receive {} bytes from {}: the buffer is not all within the memory handle's range", bytes,
                       peerName()));
  return false;
}

bool Receiver::on(const Pulled& message, std::span<const std::byte> payload) {
  const auto isNamed = [&](const PostedBuffer& buffer) { return buffer.ordinal == message.id.ordinal; };
  PostedBuffer* buffer = streams_[message.id.tag].announced.find(isNamed);
  if (buffer == nullptr) return true;
  if (buffer->state != BufferState::Pulling || payload.size() != buffer->target.bytes) return false;
  copyOut(*buffer, payload);
  return true;
}

// Every lane on which a part of the message could still land has been fenced by now.
bool Receiver::on(const Withdraw& message) {
  Stream& stream = streams_[message.id.tag];
  const auto isNamed = [&](const auto& candidate) { return candidate.ordinal == message.id.ordinal; };
  if (PostedBuffer* buffer = stream.announced.find(isNamed)) {
    const base::SharedFault fault = withdrawal();
    cancelBulk(*buffer, SenderMayWrite::No);
    fail(*buffer->receive, fault);
    lostAMessage_ = true;
  } else if (UnexpectedMessage* unexpected = stream.unexpected.find(isNamed)) {
    unexpected->withdrawn = true;
    lostAMessage_ = true;
  }
  return true;
}

base::SharedFault Receiver::withdrawal() {
  return faultFor({Status::RemoteError,
                   base::format("{} gave up a send that it had begun. Likely cause: that rank is aborting; see its log",
                                peerName())});
}

// Only buffers that are still waiting fail. A message that was announced and not withdrawn has been delivered, and its
// completions are still to be read.
bool Receiver::on(const SenderClosed& /*message*/) {
  fault_ = otherEndClosed();
  senderHasClosed_ = true;
  for (auto& [tag, stream] : streams_) {
    for (PostedBuffer& buffer : stream.waiting) cancelBulk(buffer, SenderMayWrite::No);
  }
  for (auto& [tag, stream] : streams_) {
    while (PostedBuffer* buffer = stream.waiting.front()) fail(*buffer->receive, fault_);
  }
  return true;
}

void Receiver::oweCredit(size_t bytes) {
  if (peerComms_ == nullptr) return;
  owedCredit_ += eagerCost(bytes);
  if (owedCredit_ >= kCommWindow / 4) return returnCredit();
  if (!Link<OwingCredit>::linked()) peerComms_->owingCredit.pushBack(*this);
}

void Receiver::returnCredit() {
  Link<OwingCredit>::unlink();
  if (owedCredit_ > 0 && !fault_) sendToPeerSoon(Credit{remoteId_, static_cast<uint32_t>(owedCredit_)});
  owedCredit_ = 0;
}

}  // namespace weft::p2p
