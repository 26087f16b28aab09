// Posts tagged receives for one peer's announced messages, and grants them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/list.h"
#include "base/pool.h"
#include "p2p/bulk_protocol.h"
#include "sendrecv/wire.h"

namespace weft::sendrecv {

class Receiver;
struct ReceiverPools;

// Nothing is posted before the announcement: a receive whose message went eagerly could not be taken back.
struct Expected final : p2p::Landing, base::Link<> {
  Expected(Receiver& owner, p2p::Incoming& incoming) : receiver(owner), receive(incoming) {}

  void expect() override;
  void cancel(p2p::Exposure exposure) override;

  Receiver& receiver;
  p2p::Incoming& receive;
  Cut cut;
  uint32_t pieces = 0;
  uint32_t firstPiece = 0;  // on the present lane; those before it have arrived, and count in the next two
  uint32_t posted = 0;
  uint32_t arrived = 0;
  uint32_t firstLost = UINT32_MAX;
  unsigned faults = 0;  // lanes that were closed over an error of its own, since it last got further
  int lastError = 0;
  bool granted = false;
  bool cutOff = false;
};

struct PostedPiece final : fabric::Operation, base::Link<> {
  PostedPiece(ReceiverPools& home, Expected& of) : pools(home), message(&of), index(of.posted) {}

  void complete(const fabric::Completion& completion) override;

  ReceiverPools& pools;
  Expected* message;  // null once that has been cancelled
  uint32_t index;
};

struct ReceiverPools {
  base::Pool<Expected> messages;
  base::Pool<PostedPiece> pieces;
  uint64_t nextTag = kTagMask - 2;  // near the wrap, so that every run crosses it
};

class Receiver final : private link::InLaneObserver {
 public:
  Receiver(link::Peer& peer, ReceiverPools& pools);

  p2p::Landing& admit(p2p::Incoming& receive) { return pools_.messages.make(*this, receive); }
  void service();

 private:
  friend struct Expected;
  friend struct PostedPiece;

  void postWaiting();
  bool post(Expected& message, link::InLane& lane);
  void tellReady(Expected& message, const link::InLane& lane);
  void onCompletion(PostedPiece& piece, const fabric::Completion& completion);
  void onLaneClosed(const link::LaneName& lane) override;
  void startOver(Expected& message);
  void giveUp(Expected& message);
  void forget(Expected& message);

  link::Peer& peer_;
  ReceiverPools& pools_;
  base::List<Expected> waiting_;  // with pieces still to post
  base::List<Expected> posted_;
  base::List<Expected> cutOff_;  // their lane has closed
  link::PollEpoch::Mark cutOffAt_ = 0;
  base::List<PostedPiece> pieces_;
  size_t openPieces_ = 0;
};

}  // namespace weft::sendrecv
