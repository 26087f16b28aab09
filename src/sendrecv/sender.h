// Sends granted messages to one peer, on one lane at a time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/list.h"
#include "base/pool.h"
#include "p2p/send.h"
#include "sendrecv/wire.h"

namespace weft::sendrecv {

class Sender;
struct SenderPools;

struct TaggedSend final : p2p::BulkSend, base::Link<> {
  TaggedSend(Sender& owner, p2p::Send& request, const GrantBody& body)
      : sender(owner), send(request), grant(body), pieces(body.layout.piecesIn(request.source.bytes)) {}

  void start() override;
  void cancel() override;

  Sender& sender;
  p2p::Send& send;
  GrantBody grant;  // kept up to date by each Ready
  uint32_t pieces;
  uint32_t posted = 0;
  uint32_t completed = 0;
  uint32_t furthest = 0;   // the most pieces that have ever been complete
  uint32_t confirmed = 0;  // the most that the receiver has said it has
  bool received = false;
};

struct SentPiece final : link::LanePost {
  SentPiece(SenderPools& home, TaggedSend& of) : pools(home), message(&of) {}

  void complete(const fabric::Completion& completion) override;

  SenderPools& pools;
  TaggedSend* message;  // null once the lane has been dropped
};

// They belong to the device, since a piece's completion can come after its peer is gone.
struct SenderPools {
  base::Pool<TaggedSend> messages;
  base::Pool<SentPiece> pieces;
};

class Sender final : public link::PeerClient, public p2p::BulkSender {
 public:
  Sender(link::Peer& peer, SenderPools& pools) : peer_(peer), lanes_(peer.outLanes()), pools_(pools) {}

  void prepare() override;
  p2p::BulkSend* makeSend(p2p::Send& send, std::span<const std::byte> grantBody) override;

 private:
  friend struct TaggedSend;
  friend struct SentPiece;

  bool onMessage(uint8_t type, base::Reader& reader) override;
  void tick() override;
  void service() override;
  void onOutLaneDropped(size_t lane, link::OrphanedPosts& orphans) override;

  bool on(const Ready& ready);
  bool on(const Received& received);
  bool on(const PieceDamaged& damaged);
  [[nodiscard]] bool isCurrent(const link::LaneId& id) const { return lane_->isOpen() && lane_->id() == id; }
  [[nodiscard]] TaggedSend* find(uint64_t firstTag) const;
  bool post(TaggedSend& message);
  void onCompletion(SentPiece& piece, const fabric::Completion& completion);
  void finish(TaggedSend& message);
  void forget(TaggedSend& message);

  link::Peer& peer_;
  link::OutLanes& lanes_;
  link::OutLane* lane_ = nullptr;  // null until the first large message
  bool laneHasDelivered_ = false;
  link::Time activeAt_{};  // when a piece was last posted or completed
  SenderPools& pools_;
  base::List<TaggedSend> messages_;  // granted on the lane that is open
  base::List<TaggedSend> stalled_;   // their lane has closed, and the receiver has yet to say what it lacks
  base::List<TaggedSend> arrived_;   // Received has come, but their lane closed before their completions did
  base::List<SentPiece> inFlight_;
};

}  // namespace weft::sendrecv
