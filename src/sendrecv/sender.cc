#include "sendrecv/sender.h"

#include <algorithm>
#include <utility>

namespace weft::sendrecv {

void TaggedSend::start() {
  (sender.isCurrent(grant.lane) ? sender.messages_ : sender.stalled_).pushBack(*this);
  sender.lanes_.setBusy(true);
  sender.activeAt_ = sender.peer_.clock().now();
  sender.service();
}

void TaggedSend::cancel() {
  Sender& owner = sender;
  link::LaneMask pendingOn;
  pendingOn[owner.lane_->id().index] = posted > completed;
  const fabric::LocalBuffer source = send.source;
  owner.forget(*this);
  owner.peer_.releaseSource(source, pendingOn);
}

void SentPiece::complete(const fabric::Completion& completion) {
  if (message != nullptr) message->sender.onCompletion(*this, completion);
  pools.pieces.destroy(*this);
}

void Sender::prepare() {
  if (lane_ == nullptr || lane_->isClosed()) lane_ = &lanes_.wantOne();
}

p2p::BulkSend* Sender::makeSend(p2p::Send& send, std::span<const std::byte> grantBody) {
  const std::optional<GrantBody> grant = base::Reader(grantBody).read<GrantBody>();
  if (!grant || grant->layout.pieceBytes > peer_.traits().maxBulkBytes) return nullptr;
  return &pools_.messages.make(*this, send, *grant);
}

// A piece whose tag was damaged meets no receive, though it may complete here.
void Sender::tick() {
  if (!messages_.empty()) lane_->checkArrival(activeAt_);
}

void Sender::service() {
  // The receiver needs a lane to post its receives on, before it can grant.
  if (lane_ != nullptr) prepare();
  // The receiver posts in the order of its grants, so the first message that is not ready holds up the rest anyway.
  for (TaggedSend& message : messages_) {
    if (!post(message)) break;
  }
  while (TaggedSend* message = arrived_.front()) finish(*message);
}

// False if the lane takes no more. It may then have been dropped, and the message with it.
bool Sender::post(TaggedSend& message) {
  link::OutLane& lane = *lane_;
  const PieceLayout& layout = message.grant.layout;
  while (message.posted < std::min(message.pieces, message.grant.readyPieces)) {
    // Until its handshake, efa moves all pieces side by side. On a slow link none would end before the lane's timeout.
    if (!laneHasDelivered_ && !inFlight_.empty()) return false;
    if (lane.canPost(peer_.clock().now())) {
      const fabric::Buffer bytes = message.send.source.slice(
          layout.offsetOf(message.posted), layout.bytesOf(message.posted, message.send.source.bytes), lane.domain());
      SentPiece& piece = pools_.pieces.make(pools_, message);
      if (lane.sendTagged(bytes, layout.tagOf(message.posted), piece)) {
        inFlight_.pushBack(piece);
        ++message.posted;
        activeAt_ = peer_.clock().now();
        continue;
      }
      pools_.pieces.destroy(piece);
    }
    if (lanes_.anyRetrying()) peer_.wake();
    return false;
  }
  return true;
}

TaggedSend* Sender::find(uint64_t firstTag) const {
  const auto named = [&](const TaggedSend& message) { return message.grant.layout.firstTag == firstTag; };
  TaggedSend* message = messages_.find(named);
  return message != nullptr ? message : stalled_.find(named);
}

bool Sender::onMessage(uint8_t type, base::Reader& reader) {
  const auto handle = [&](const auto& message) { return this->on(message); };
  if (type == Ready::kType) return base::decodeInto<Ready>(reader, handle);
  if (type == PieceDamaged::kType) return base::decodeInto<PieceDamaged>(reader, handle);
  return type == Received::kType && base::decodeInto<Received>(reader, handle);
}

bool Sender::on(const Ready& ready) {
  TaggedSend* message = find(ready.firstTag);
  if (message == nullptr) return true;
  if (ready.lane != message->grant.lane) {
    if (isCurrent(message->grant.lane) || ready.firstPiece >= message->pieces) return false;
    if (ready.firstPiece > std::exchange(message->confirmed, ready.firstPiece)) lanes_.noteProgress();
    message->grant.lane = ready.lane;
    message->posted = message->completed = ready.firstPiece;
    if (isCurrent(ready.lane)) messages_.pushBack(*message);
  }
  message->grant.readyPieces = ready.readyPieces;
  activeAt_ = peer_.clock().now();
  peer_.wake();
  return true;
}

bool Sender::on(const Received& received) {
  TaggedSend* message = find(received.firstTag);
  if (message == nullptr) return true;
  if (message->posted < message->pieces) return false;
  message->received = true;
  lanes_.noteProgress();
  if (message->completed == message->pieces) finish(*message);
  return true;
}

bool Sender::on(const PieceDamaged& damaged) {
  if (damaged.lane.index >= lanes_.count()) return false;
  lanes_[damaged.lane.index].noteDamage();
  return true;
}

void Sender::onCompletion(SentPiece& piece, const fabric::Completion& completion) {
  TaggedSend& message = *piece.message;
  if (!lane_->noteCompletion(completion, message.grant.layout.bytesOf(message.completed, message.send.source.bytes)))
    return;
  piece.unlink();
  laneHasDelivered_ = true;
  peer_.wake();
  activeAt_ = peer_.clock().now();
  // A piece that keeps arriving damaged is no progress.
  if (++message.completed > message.furthest) {
    message.furthest = message.completed;
    lanes_.noteProgress();
  }
  if (message.completed == message.pieces && message.received) finish(message);
}

// Those that have arrived finish in the next service, since this may be called while a caller is using them.
void Sender::onOutLaneDropped(size_t /*lane*/, link::OrphanedPosts& orphans) {
  laneHasDelivered_ = false;
  while (SentPiece* piece = inFlight_.popFront()) {
    piece->message = nullptr;
    orphans.pushBack(*piece);
  }
  while (TaggedSend* message = messages_.front()) {
    message->completed = message->posted;
    // If only the last piece is missing, its next completion would say less than the Received that must follow.
    if (message->furthest + 1 == message->pieces && message->posted == message->pieces) ++message->furthest;
    (message->received ? arrived_ : stalled_).pushBack(*message);
  }
}

void Sender::finish(TaggedSend& message) {
  message.send.finish();
  forget(message);
}

void Sender::forget(TaggedSend& message) {
  pools_.messages.destroy(message);
  lanes_.setBusy(!messages_.empty() || !stalled_.empty());
}

}  // namespace weft::sendrecv
