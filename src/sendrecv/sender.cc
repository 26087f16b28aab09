#include "sendrecv/sender.h"

#include <algorithm>

namespace weft::sendrecv {

void Outgoing::cancel() {
  Sender& owner = sender;
  const bool underWay = posted > completed;
  owner.forget(*this);
  if (underWay) owner.lane_->drop(link::Pending::Recall);
  owner.peer_.device().endpoints.cancelOrphanedPosts();
}

void SentPiece::complete(const fabric::Completion& completion) {
  if (message != nullptr) message->sender.onCompletion(*this, completion);
  pools.pieces.destroy(*this);
}

Sender::Sender(link::Peer& peer, SenderPools& pools) : peer_(peer), lanes_(peer.outLanes()), pools_(pools) {
  lanes_.observe(*this);
}

void Sender::prepare() {
  if (lane_ == nullptr) lane_ = &lanes_[peer_.rails().likeliest()];
  lane_->want();
}

p2p::Departure* Sender::depart(p2p::Transfer& send, std::span<const std::byte> terms) {
  const std::optional<Terms> granted = base::Reader(terms).read<Terms>();
  if (!granted || granted->cut.pieceBytes > peer_.device().traits.maxBulkBytes) return nullptr;
  Outgoing& message = pools_.messages.make(*this, send, *granted);
  (isCurrent(granted->lane) ? messages_ : stalled_).pushBack(message);
  lanes_.setBusy(true);
  return &message;
}

void Sender::dispatch() {
  // The receiver posts in the order of its grants, so the first message that is not ready holds up the rest anyway.
  for (Outgoing& message : messages_) {
    if (!post(message)) break;
  }
  while (Outgoing* message = arrived_.front()) finish(*message);
}

// False if the lane takes no more. It may then have been dropped, and the message with it.
bool Sender::post(Outgoing& message) {
  link::OutLane& lane = *lane_;
  const Cut& cut = message.terms.cut;
  while (message.posted < std::min(message.pieces, message.terms.readyPieces)) {
    if (lane.canPost(peer_.device().now())) {
      const fabric::Buffer bytes = message.send.slice(cut.offsetOf(message.posted),
                                                      cut.bytesOf(message.posted, message.send.bytes), lane.domain());
      SentPiece& piece = pools_.pieces.make(pools_, message);
      if (lane.notePost(lane.endpoint().sendTagged(lane.peerAddr(), bytes, cut.tagOf(message.posted), piece))) {
        inFlight_.pushBack(piece);
        ++message.posted;
        continue;
      }
      pools_.pieces.destroy(piece);
    }
    if (lanes_.anyConnecting()) peer_.wake();
    return false;
  }
  return true;
}

Outgoing* Sender::find(uint64_t firstTag) const {
  const auto named = [&](const Outgoing& message) { return message.terms.cut.firstTag == firstTag; };
  Outgoing* message = messages_.find(named);
  return message != nullptr ? message : stalled_.find(named);
}

bool Sender::on(const Ready& ready) {
  Outgoing* message = find(ready.firstTag);
  if (message == nullptr) return true;
  if (ready.lane != message->terms.lane) {
    if (isCurrent(message->terms.lane) || ready.firstPiece >= message->pieces) return false;
    message->terms.lane = ready.lane;
    message->posted = message->completed = ready.firstPiece;
    if (isCurrent(ready.lane)) messages_.pushBack(*message);
  }
  message->terms.readyPieces = ready.readyPieces;
  peer_.wake();
  return true;
}

bool Sender::on(const Received& received) {
  Outgoing* message = find(received.firstTag);
  if (message == nullptr) return true;
  if (message->posted < message->pieces) return false;
  message->received = true;
  if (message->completed == message->pieces) finish(*message);
  return true;
}

void Sender::onCompletion(SentPiece& piece, const fabric::Completion& completion) {
  Outgoing& message = *piece.message;
  if (!lane_->noteCompletion(completion, message.terms.cut.bytesOf(message.completed, message.send.bytes))) return;
  piece.unlink();
  peer_.wake();
  if (++message.completed == message.pieces && message.received) finish(message);
}

// Those that have arrived finish in a later dispatch, where no caller is in the middle of using them.
void Sender::onLaneDropped(size_t /*lane*/) {
  while (SentPiece* piece = inFlight_.popFront()) piece->message = nullptr;
  while (Outgoing* message = messages_.front()) {
    message->completed = message->posted;
    (message->received ? arrived_ : stalled_).pushBack(*message);
  }
}

void Sender::finish(Outgoing& message) {
  message.send.finish();
  forget(message);
}

void Sender::forget(Outgoing& message) {
  pools_.messages.destroy(message);
  lanes_.setBusy(!messages_.empty() || !stalled_.empty());
}

}  // namespace weft::sendrecv
