#include "sendrecv/receiver.h"

#include <algorithm>
#include <array>

namespace weft::sendrecv {
namespace {

// Small enough that a slow link still shows progress.
constexpr size_t kPieceBytes = size_t{1} << 20;
constexpr size_t kMostOpenPieces = 64;

}  // namespace

void Expected::expect() {
  ReceiverPools& pools = receiver.pools_;
  cut = {pools.nextTag, static_cast<uint32_t>(std::min(kPieceBytes, receiver.peer_.device().traits.maxBulkBytes))};
  pieces = cut.piecesIn(receive.bytes);
  pools.nextTag = cut.tagOf(pieces);
  receiver.waiting_.pushBack(*this);
  receiver.postWaiting();
}

// Whatever the sender does, only closing the port takes a posted receive back.
void Expected::cancel(match::Exposure /*exposure*/) {
  link::InLanes& lanes = receiver.peer_.inLanes();
  const bool exposed = posted > arrived;
  receiver.forget(*this);
  if (exposed) lanes.fenceAll();
}

void PostedPiece::complete(const fabric::Completion& completion) {
  if (message != nullptr) message->receiver.onCompletion(*this, completion);
  pools.pieces.destroy(*this);
}

Receiver::Receiver(link::Peer& peer, ReceiverPools& pools, Breakage& breakage)
    : peer_(peer), pools_(pools), breakage_(breakage) {
  peer.inLanes().observe(*this);
}

void Receiver::service() {
  postWaiting();
  if (cutOff_.empty()) return;
  if (!peer_.device().backlog.handled(cutOffAt_)) return peer_.wake();
  const match::SharedFault fault = breakage_.fault();
  if (!fault) return;
  while (Expected* message = cutOff_.front()) {
    match::Incoming& receive = message->receive;
    forget(*message);
    receive.fail(fault);
  }
}

void Receiver::postWaiting() {
  link::InLane* lane = waiting_.empty() ? nullptr : peer_.inLanes().firstOpen();
  while (lane != nullptr && !waiting_.empty() && post(*waiting_.front(), *lane)) posted_.pushBack(*waiting_.front());
}

// True once all its pieces are posted.
bool Receiver::post(Expected& message, link::InLane& lane) {
  const uint32_t before = message.posted;
  while (message.posted < message.pieces && openPieces_ < kMostOpenPieces) {
    const size_t bytes = message.cut.bytesOf(message.posted, message.receive.bytes);
    const fabric::Buffer space = message.receive.slice(message.cut.offsetOf(message.posted), bytes, lane.domain());
    PostedPiece& piece = pools_.pieces.make(pools_, message, bytes);
    if (lane.port().receiveTagged(space, message.cut.tagOf(message.posted), piece) != fabric::Posting::Pending) {
      pools_.pieces.destroy(piece);
      break;
    }
    pieces_.pushBack(piece);
    ++openPieces_;
    ++message.posted;
  }
  if (message.posted > before) tellReady(message, lane, before == 0);
  return message.posted == message.pieces;
}

void Receiver::tellReady(Expected& message, const link::InLane& lane, bool first) {
  if (!first) {
    peer_.channel().send(Ready{message.cut.firstTag, message.posted});
    return;
  }
  std::array<std::byte, match::kMaxTermsBytes> encoded{};
  base::Writer writer(encoded);
  writer(Terms{lane.name(), message.cut, message.posted});
  message.receive.grant(std::span(encoded).first(encoded.size() - writer.rest().size()));
}

void Receiver::onCompletion(PostedPiece& piece, const fabric::Completion& completion) {
  piece.unlink();
  --openPieces_;
  if (!waiting_.empty()) peer_.wake();
  Expected& message = *piece.message;
  if (completion.error != 0 || completion.value != piece.bytes) {
    const bool known = cutOff_.find([&](const Expected& other) { return &other == &message; }) != nullptr;
    if (!known) peer_.inLanes().fenceAll();
    return;
  }
  message.receive.wroteThrough |= fabric::nicBit(completion.nic);
  if (++message.arrived < message.pieces) return;
  message.receive.finish();
  forget(message);
}

// A message may be whole already, with its completions still queued. Its fate waits until they have been read.
void Receiver::onLaneClosed(const link::LaneName& /*lane*/) {
  while (Expected* message = posted_.front()) cutOff_.pushBack(*message);
  if (!waiting_.empty() && waiting_.front()->posted > 0) cutOff_.pushBack(*waiting_.front());
  if (!cutOff_.empty()) breakage_.note();
  cutOffAt_ = peer_.device().backlog.mark();
  peer_.wake();
}

void Receiver::forget(Expected& message) {
  while (PostedPiece* piece = pieces_.find([&](const PostedPiece& p) { return p.message == &message; })) {
    piece->message = nullptr;
    piece->unlink();
    --openPieces_;
  }
  pools_.messages.destroy(message);
}

}  // namespace weft::sendrecv
