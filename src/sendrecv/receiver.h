// Posts tagged receives for one peer's announced messages, and grants them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/list.h"
#include "base/pool.h"
#include "p2p/receive.h"
#include "sendrecv/wire.h"

namespace weft::sendrecv {

class Receiver;
struct ReceiverPools;

struct TaggedRecv final : p2p::BulkRecv, base::Link<> {
  TaggedRecv(Receiver& owner, p2p::PostedBuffer& of) : receiver(owner), buffer(of) {}

  // If the message then went eagerly, a posted receive could be cancelled only by closing the lane.
  void grantEarly() override {}
  void expect() override;
  void cancel(p2p::SenderMayWrite mayWrite) override;

  Receiver& receiver;
  p2p::PostedBuffer& buffer;
  PieceLayout layout;
  uint32_t pieces = 0;
  uint32_t firstPiece = 0;  // on the present lane; those before it have arrived, and count in the next two
  uint32_t posted = 0;
  uint32_t arrived = 0;
  uint32_t firstLost = UINT32_MAX;
  unsigned faults = 0;  // lanes that were closed over an error of its own, since it last got further
  int lastError = 0;
  fabric::NicSet nics = 0;
  bool granted = false;
  bool cutOff = false;  // its lane has closed
};

struct PostedPiece final : fabric::Operation, base::Link<> {
  PostedPiece(ReceiverPools& home, TaggedRecv& of, const link::LaneId& on)
      : pools(home), message(&of), index(of.posted), lane(on) {}

  void complete(const fabric::Completion& completion) override;

  ReceiverPools& pools;
  TaggedRecv* message;  // null once that has been cancelled
  uint32_t index;
  link::LaneId lane;
};

struct ReceiverPools {
  base::Pool<TaggedRecv> messages;
  base::Pool<PostedPiece> pieces;
  uint64_t nextTag = kTagMask - 2;  // near the wrap, so that every run crosses it
};

class Receiver final : public link::PeerClient, public p2p::BulkReceiver {
 public:
  Receiver(link::Peer& peer, ReceiverPools& pools) : peer_(peer), pools_(pools) {}

  p2p::BulkRecv& makeRecv(p2p::PostedBuffer& buffer) override { return pools_.messages.make(*this, buffer); }

 private:
  friend struct TaggedRecv;
  friend struct PostedPiece;

  bool onMessage(uint8_t /*type*/, base::Reader& /*reader*/) override { return false; }
  void service() override;
  void onInLaneClosed() override;

  void postWaiting();
  bool post(TaggedRecv& message, link::InLane& lane);
  void sendReady(TaggedRecv& message, const link::InLane& lane);
  void onCompletion(PostedPiece& piece, const fabric::Completion& completion);
  [[nodiscard]] bool isIntact(const PostedPiece& piece, const fabric::Completion& completion) const;
  [[nodiscard]] bool mayStartOver(const TaggedRecv& message) const;
  void startOver(TaggedRecv& message);
  void giveUp(TaggedRecv& message);
  void forget(TaggedRecv& message);

  link::Peer& peer_;
  ReceiverPools& pools_;
  base::List<TaggedRecv> waiting_;  // with pieces still to post
  base::List<TaggedRecv> posted_;
  base::List<TaggedRecv> cutOff_;
  link::PollEpoch::Mark cutOffAt_ = 0;
  base::List<PostedPiece> pieces_;
  size_t openPieces_ = 0;
};

}  // namespace weft::sendrecv
