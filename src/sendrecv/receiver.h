// Posts tagged receives for one peer's announced messages, and grants them.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/list.h"
#include "base/pool.h"
#include "match/mover.h"
#include "sendrecv/breakage.h"
#include "sendrecv/wire.h"

namespace weft::sendrecv {

class Receiver;
struct ReceiverPools;

// Nothing is posted before the announcement: a receive whose message went eagerly could not be taken back.
struct Expected final : match::Landing, base::Link<> {
  Expected(Receiver& owner, match::Incoming& incoming) : receiver(owner), receive(incoming) {}

  void expect() override;
  void cancel(match::Exposure exposure) override;

  Receiver& receiver;
  match::Incoming& receive;
  Cut cut;
  uint32_t pieces = 0;
  uint32_t posted = 0;
  uint32_t arrived = 0;
};

struct PostedPiece final : fabric::Operation, base::Link<> {
  PostedPiece(ReceiverPools& home, Expected& of, size_t length) : pools(home), message(&of), bytes(length) {}

  void complete(const fabric::Completion& completion) override;

  ReceiverPools& pools;
  Expected* message;  // null once that has been cancelled
  size_t bytes;
};

struct ReceiverPools {
  base::Pool<Expected> messages;
  base::Pool<PostedPiece> pieces;
  uint64_t nextTag = kTagMask - 2;  // near the wrap, so that every run crosses it
};

class Receiver final : private link::InLaneObserver {
 public:
  Receiver(link::Peer& peer, ReceiverPools& pools, Breakage& breakage);

  match::Landing& admit(match::Incoming& receive) { return pools_.messages.make(*this, receive); }
  void service();

 private:
  friend struct Expected;
  friend struct PostedPiece;

  void postWaiting();
  bool post(Expected& message, link::InLane& lane);
  void tellReady(Expected& message, const link::InLane& lane, bool first);
  void onCompletion(PostedPiece& piece, const fabric::Completion& completion);
  void onLaneClosed(const link::LaneName& lane) override;
  void forget(Expected& message);

  link::Peer& peer_;
  ReceiverPools& pools_;
  Breakage& breakage_;
  base::List<Expected> waiting_;  // with pieces still to post
  base::List<Expected> posted_;
  base::List<Expected> cutOff_;  // their lane has closed
  link::Backlog::Mark cutOffAt_ = 0;
  base::List<PostedPiece> pieces_;
  size_t openPieces_ = 0;
};

}  // namespace weft::sendrecv
