#include "sendrecv/receiver.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "base/text.h"

namespace weft::sendrecv {
namespace {

// Small enough that a slow link still shows progress.
constexpr size_t kPieceBytes = size_t{1} << 20;
constexpr size_t kMostOpenPieces = 64;
// The sender may see no sign of such errors, so its timeout would not end them.
constexpr unsigned kMostFaultsInARow = 32;

}  // namespace

void Expected::expect() {
  ReceiverPools& pools = receiver.pools_;
  cut = {pools.nextTag, static_cast<uint32_t>(std::min(kPieceBytes, receiver.peer_.device().traits.maxBulkBytes))};
  pieces = cut.piecesIn(receive.bytes);
  pools.nextTag = cut.tagOf(pieces);
  receiver.waiting_.pushBack(*this);
  receiver.postWaiting();
}

// Whatever the sender does, only closing the endpoint takes a posted receive back.
void Expected::cancel(p2p::Exposure /*exposure*/) {
  link::InLanes& lanes = receiver.peer_.inLanes();
  const bool exposed = posted > arrived && !cutOff;
  receiver.forget(*this);
  if (exposed) lanes.fenceAll();
}

void PostedPiece::complete(const fabric::Completion& completion) {
  if (message != nullptr) message->receiver.onCompletion(*this, completion);
  pools.pieces.destroy(*this);
}

Receiver::Receiver(link::Peer& peer, ReceiverPools& pools) : peer_(peer), pools_(pools) {
  peer.inLanes().observe(*this);
}

void Receiver::service() {
  if (!cutOff_.empty() && !peer_.device().pollEpoch.handled(cutOffAt_)) return peer_.wake();
  // Giving one up may close another lane, whose messages must wait in turn.
  while (!cutOff_.empty() && peer_.device().pollEpoch.handled(cutOffAt_)) startOver(*cutOff_.back());
  postWaiting();
}

// Those that were cut off keep their place in front.
void Receiver::postWaiting() {
  link::InLane* lane = waiting_.empty() || !cutOff_.empty() ? nullptr : peer_.inLanes().firstOpen();
  while (lane != nullptr && !waiting_.empty() && post(*waiting_.front(), *lane)) posted_.pushBack(*waiting_.front());
}

// True once all its pieces are posted.
bool Receiver::post(Expected& message, link::InLane& lane) {
  const uint32_t before = message.posted;
  while (message.posted < message.pieces && openPieces_ < kMostOpenPieces) {
    const size_t bytes = message.cut.bytesOf(message.posted, message.receive.bytes);
    const fabric::Buffer space = message.receive.slice(message.cut.offsetOf(message.posted), bytes, lane.domain());
    PostedPiece& piece = pools_.pieces.make(pools_, message);
    if (lane.endpoint().receiveTagged(space, message.cut.tagOf(message.posted), piece) != fabric::PostResult::Pending) {
      pools_.pieces.destroy(piece);
      break;
    }
    pieces_.pushBack(piece);
    ++openPieces_;
    ++message.posted;
  }
  if (message.posted > before) tellReady(message, lane);
  return message.posted == message.pieces;
}

void Receiver::tellReady(Expected& message, const link::InLane& lane) {
  if (std::exchange(message.granted, true)) {
    peer_.channel().send(Ready{message.cut.firstTag, lane.name(), message.firstPiece, message.posted});
    return;
  }
  std::array<std::byte, p2p::kMaxTermsBytes> encoded{};
  base::Writer writer(encoded);
  writer(Terms{lane.name(), message.cut, message.posted});
  message.receive.grant(std::span(encoded).first(encoded.size() - writer.rest().size()));
}

void Receiver::onCompletion(PostedPiece& piece, const fabric::Completion& completion) {
  piece.unlink();
  --openPieces_;
  if (!waiting_.empty()) peer_.wake();
  Expected& message = *piece.message;
  if (completion.error != 0 || completion.value != message.cut.bytesOf(piece.index, message.receive.bytes)) {
    message.firstLost = std::min(message.firstLost, piece.index);
    if (message.cutOff) return;
    ++message.faults;
    message.lastError = completion.error != 0 ? completion.error : EMSGSIZE;
    return peer_.inLanes().fenceAll();
  }
  message.receive.wroteThrough |= fabric::nicBit(completion.nic);
  if (++message.arrived < message.pieces) return;
  peer_.channel().sendSoon(Received{message.cut.firstTag});
  message.receive.finish();
  forget(message);
}

// A message may be whole already, with its completions still queued. Its fate waits until they have been read.
void Receiver::onLaneClosed(const link::LaneName& /*lane*/) {
  while (Expected* message = posted_.front()) cutOff_.pushBack(*message);
  if (Expected* next = waiting_.front(); next != nullptr && next->posted > next->firstPiece) cutOff_.pushBack(*next);
  for (Expected& message : cutOff_) message.cutOff = true;
  cutOffAt_ = peer_.device().pollEpoch.mark();
  peer_.wake();
}

void Receiver::startOver(Expected& message) {
  const uint32_t firstLacking = std::min(std::exchange(message.firstLost, UINT32_MAX), message.posted);
  if (firstLacking > message.firstPiece) message.faults = 0;
  if (message.faults == kMostFaultsInARow) return giveUp(message);
  message.firstPiece = message.posted = message.arrived = firstLacking;
  message.cutOff = false;
  waiting_.pushFront(message);
}

void Receiver::giveUp(Expected& message) {
  p2p::Incoming& receive = message.receive;
  const p2p::SharedFault fault = p2p::makeFault(
      {Status::SystemError,
       base::format("receiving {} bytes from {} has failed {} times in a row: {}. Likely cause: the NIC cannot write "
                    "to the buffer, or every data connection breaks; FI_LOG_LEVEL=warn may say more",
                    receive.bytes, peer_.name(), message.faults, base::explainErrno(message.lastError))});
  forget(message);
  receive.fail(fault);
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
