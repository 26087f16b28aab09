#include "sendrecv/receiver.h"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "base/crc32c.h"
#include "base/text.h"

namespace weft::sendrecv {
namespace {

// Small enough that a slow link still shows progress.
constexpr size_t kPieceBytes = size_t{1} << 20;
// With checksums: it is still in the cache when it is checked, and gets through a link that damages many packets.
constexpr size_t kCheckedPieceBytes = size_t{256} * 1024;
constexpr size_t kMostOpenPieces = 64;
// The sender may see no sign of such errors, so its timeout would not end them.
constexpr unsigned kMostFaultsInARow = 32;

// The sender sees these too.
bool isEndOfConnection(int error) { return error == ENOTCONN || error == ECONNRESET || error == ECANCELED; }

}  // namespace

void TaggedRecv::expect() {
  ReceiverPools& pools = receiver.pools_;
  const fabric::Traits& traits = receiver.peer_.traits();
  const size_t pieceBytes = std::min(traits.needsChecksums ? kCheckedPieceBytes : kPieceBytes, traits.maxBulkBytes);
  layout = {pools.nextTag, static_cast<uint32_t>(pieceBytes)};
  pieces = layout.piecesIn(buffer.target.bytes);
  pools.nextTag = layout.tagOf(pieces);
  receiver.waiting_.pushBack(*this);
  receiver.postWaiting();
}

// Whatever the sender does, only closing the endpoint cancels a posted receive.
void TaggedRecv::cancel(p2p::SenderMayWrite /*mayWrite*/) {
  link::InLanes& lanes = receiver.peer_.inLanes();
  const bool hasPosted = posted > arrived && !cutOff;
  receiver.forget(*this);
  if (hasPosted) lanes.fenceAll();
}

void PostedPiece::complete(const fabric::Completion& completion) {
  if (message != nullptr) message->receiver.onCompletion(*this, completion);
  pools.pieces.destroy(*this);
}

void Receiver::service() {
  // Giving one up may close another lane, whose messages must wait in turn.
  while (!cutOff_.empty() && mayStartOver(*cutOff_.back())) startOver(*cutOff_.back());
  if (!cutOff_.empty()) return peer_.wake();
  postWaiting();
}

// An endpoint that closes late may yet fill a piece, and completes it late.
bool Receiver::mayStartOver(const TaggedRecv& message) const {
  if (!peer_.pollEpoch().handled(cutOffAt_)) return false;
  const fabric::LocalBuffer& target = message.buffer.target;
  const auto isItsOwn = [&](const PostedPiece& piece) { return piece.message == &message; };
  return !peer_.traits().closesLate ||
         (!peer_.inLanes().holds({target.data, target.bytes}) && pieces_.find(isItsOwn) == nullptr);
}

// Those that were cut off keep their place in front.
void Receiver::postWaiting() {
  link::InLane* lane = waiting_.empty() || !cutOff_.empty() ? nullptr : peer_.inLanes().firstOpen();
  while (lane != nullptr && !waiting_.empty() && post(*waiting_.front(), *lane)) posted_.pushBack(*waiting_.front());
}

// True once all its pieces are posted.
bool Receiver::post(TaggedRecv& message, link::InLane& lane) {
  const uint32_t before = message.posted;
  while (message.posted < message.pieces && openPieces_ < kMostOpenPieces) {
    const size_t bytes = message.layout.bytesOf(message.posted, message.buffer.target.bytes);
    const fabric::Buffer space =
        message.buffer.target.slice(message.layout.offsetOf(message.posted), bytes, lane.domain());
    PostedPiece& piece = pools_.pieces.make(pools_, message, lane.id());
    if (lane.endpoint().receiveTaggedFrom(lane.sender(), space, message.layout.tagOf(message.posted), piece) !=
        fabric::PostResult::Pending) {
      pools_.pieces.destroy(piece);
      break;
    }
    pieces_.pushBack(piece);
    ++openPieces_;
    ++message.posted;
  }
  if (message.posted > before) sendReady(message, lane);
  return message.posted == message.pieces;
}

void Receiver::sendReady(TaggedRecv& message, const link::InLane& lane) {
  if (std::exchange(message.granted, true)) {
    peer_.send(Ready{message.layout.firstTag, lane.id(), message.firstPiece, message.posted});
    return;
  }
  message.buffer.grant(GrantBody{lane.id(), message.layout, message.posted});
}

void Receiver::onCompletion(PostedPiece& piece, const fabric::Completion& completion) {
  piece.unlink();
  --openPieces_;
  if (!waiting_.empty()) peer_.wake();
  TaggedRecv& message = *piece.message;
  const bool isWhole =
      completion.error == 0 && completion.value == message.layout.bytesOf(piece.index, message.buffer.target.bytes);
  if (!isWhole || !isIntact(piece, completion)) {
    message.firstLost = std::min(message.firstLost, piece.index);
    if (isWhole) peer_.send(PieceDamaged{piece.lane});
    if (message.cutOff) return;
    if (!isWhole && !isEndOfConnection(completion.error)) {
      ++message.faults;
      message.lastError = completion.error != 0 ? completion.error : EMSGSIZE;
    }
    return peer_.inLanes().fenceAll();
  }
  message.nics |= fabric::nicBit(completion.nic);
  if (++message.arrived < message.pieces) return;
  peer_.sendSoon(Received{message.layout.firstTag});
  message.buffer.finish(message.nics);
  forget(message);
}

bool Receiver::isIntact(const PostedPiece& piece, const fabric::Completion& completion) const {
  if (!peer_.traits().needsChecksums) return true;
  const PieceLayout& layout = piece.message->layout;
  const std::span bytes(piece.message->buffer.target.data + layout.offsetOf(piece.index), completion.value);
  return base::crc32c(bytes, static_cast<uint32_t>(layout.tagOf(piece.index))) == completion.checksum;
}

// A message may be whole already, with its completions still queued. So it starts over only after they have been read.
void Receiver::onInLaneClosed() {
  while (TaggedRecv* message = posted_.front()) cutOff_.pushBack(*message);
  if (TaggedRecv* next = waiting_.front(); next != nullptr && next->posted > next->firstPiece) cutOff_.pushBack(*next);
  for (TaggedRecv& message : cutOff_) message.cutOff = true;
  cutOffAt_ = peer_.pollEpoch().mark();
  peer_.wake();
}

void Receiver::startOver(TaggedRecv& message) {
  const uint32_t firstMissing = std::min(std::exchange(message.firstLost, UINT32_MAX), message.posted);
  if (firstMissing > message.firstPiece) message.faults = 0;
  if (message.faults == kMostFaultsInARow) return giveUp(message);
  message.firstPiece = message.posted = message.arrived = firstMissing;
  message.cutOff = false;
  waiting_.pushFront(message);
}

void Receiver::giveUp(TaggedRecv& message) {
  p2p::PostedBuffer& buffer = message.buffer;
  const base::SharedFault fault =
      base::makeFault(Status::SystemError,
                      "receiving {} bytes from {} has failed {} times in a row: {}. Likely cause: the NIC cannot write "
                      "to the buffer; FI_LOG_LEVEL=warn may say more",
                      buffer.target.bytes, peer_.name(), message.faults, base::explainErrno(message.lastError));
  forget(message);
  buffer.fail(fault);
}

void Receiver::forget(TaggedRecv& message) {
  while (PostedPiece* piece = pieces_.find([&](const PostedPiece& p) { return p.message == &message; })) {
    piece->message = nullptr;
    piece->unlink();
    --openPieces_;
  }
  pools_.messages.destroy(message);
}

}  // namespace weft::sendrecv
