// Sends granted messages to one peer, all on one lane.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/list.h"
#include "base/pool.h"
#include "match/mover.h"
#include "sendrecv/breakage.h"
#include "sendrecv/wire.h"

namespace weft::sendrecv {

class Sender;
struct SenderPools;

struct Outgoing final : match::Departure, base::Link<> {
  Outgoing(Sender& owner, match::Transfer& transfer, const Terms& granted)
      : sender(owner), send(transfer), terms(granted), pieces(granted.cut.piecesIn(transfer.bytes)) {}

  void cancel() override;

  Sender& sender;
  match::Transfer& send;
  Terms terms;
  uint32_t pieces;
  uint32_t posted = 0;
  uint32_t delivered = 0;
};

struct SentPiece final : fabric::Operation, base::Link<> {
  SentPiece(SenderPools& home, Outgoing& of) : pools(home), message(&of) {}

  void complete(const fabric::Completion& completion) override;

  SenderPools& pools;
  Outgoing* message;  // null once the lane has been dropped
};

struct SenderPools {
  base::Pool<Outgoing> messages;
  base::Pool<SentPiece> pieces;
};

class Sender final : private link::OutLaneObserver {
 public:
  Sender(link::Peer& peer, SenderPools& pools, Breakage& breakage);

  void prepare();
  match::Departure* depart(match::Transfer& send, std::span<const std::byte> terms);
  void dispatch();
  bool on(const Ready& ready);

 private:
  friend struct Outgoing;
  friend struct SentPiece;

  bool post(Outgoing& message);
  void onCompletion(SentPiece& piece, const fabric::Completion& completion);
  void onLaneDropped(size_t lane) override;
  void fail(Outgoing& message, const match::SharedFault& fault);
  void forget(Outgoing& message);

  link::Peer& peer_;
  link::OutLanes& lanes_;
  link::OutLane* lane_ = nullptr;  // chosen for good at the first large message
  SenderPools& pools_;
  Breakage& breakage_;
  base::List<Outgoing> messages_;
  base::List<Outgoing> broken_;
  base::List<SentPiece> inFlight_;
};

}  // namespace weft::sendrecv
