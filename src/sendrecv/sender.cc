#include "sendrecv/sender.h"

#include <algorithm>

namespace weft::sendrecv {

void Outgoing::cancel() {
  Sender& owner = sender;
  const bool underWay = posted > delivered;
  owner.forget(*this);
  if (underWay) owner.lane_->drop(link::Pending::Recall);
  owner.peer_.device().ports.recallStrays();
}

void SentPiece::complete(const fabric::Completion& completion) {
  if (message != nullptr) message->sender.onCompletion(*this, completion);
  pools.pieces.destroy(*this);
}

Sender::Sender(link::Peer& peer, SenderPools& pools, Breakage& breakage)
    : peer_(peer), lanes_(peer.outLanes()), pools_(pools), breakage_(breakage) {
  lanes_.observe(*this);
}

void Sender::prepare() {
  if (lane_ == nullptr) lane_ = &lanes_[peer_.rails().likeliest()];
  lane_->want();
}

match::Departure* Sender::depart(match::Transfer& send, std::span<const std::byte> terms) {
  const std::optional<Terms> granted = base::Reader(terms).read<Terms>();
  if (!granted || granted->cut.pieceBytes > peer_.device().traits.maxBulkBytes) return nullptr;
  Outgoing& message = pools_.messages.make(*this, send, *granted);
  (lane_->isOpen() && lane_->name() == granted->lane ? messages_ : broken_).pushBack(message);
  lanes_.setBusy(!messages_.empty());
  return &message;
}

void Sender::dispatch() {
  // The receiver posts in the order of its grants, so the first message that is not ready holds up the rest anyway.
  for (Outgoing& message : messages_) {
    if (!post(message)) break;
  }
  if (broken_.empty()) return;
  peer_.device().ports.recallStrays();
  const match::SharedFault fault = breakage_.fault();
  if (!fault) return;
  while (Outgoing* message = broken_.front()) fail(*message, fault);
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
      if (lane.notePost(lane.port().sendTagged(lane.route(), bytes, cut.tagOf(message.posted), piece))) {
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

bool Sender::on(const Ready& ready) {
  Outgoing* message = messages_.find([&](const Outgoing& m) { return m.terms.cut.firstTag == ready.firstTag; });
  if (message != nullptr) message->terms.readyPieces = ready.readyPieces;
  peer_.wake();
  return true;
}

void Sender::onCompletion(SentPiece& piece, const fabric::Completion& completion) {
  Outgoing& message = *piece.message;
  if (!lane_->noteCompletion(completion, message.terms.cut.bytesOf(message.delivered, message.send.bytes))) return;
  piece.unlink();
  peer_.wake();
  if (++message.delivered < message.pieces) return;
  message.send.finish();
  forget(message);
}

// They fail in a later dispatch, where no caller is in the middle of using them.
void Sender::onLaneDropped(size_t /*lane*/) {
  if (!messages_.empty()) breakage_.note();
  while (SentPiece* piece = inFlight_.popFront()) piece->message = nullptr;
  while (Outgoing* message = messages_.front()) {
    message->posted = message->delivered;
    broken_.pushBack(*message);
  }
  lanes_.setBusy(false);
}

void Sender::fail(Outgoing& message, const match::SharedFault& fault) {
  match::Transfer& send = message.send;
  forget(message);
  send.fail(fault);
}

void Sender::forget(Outgoing& message) {
  pools_.messages.destroy(message);
  lanes_.setBusy(!messages_.empty());
}

}  // namespace weft::sendrecv
