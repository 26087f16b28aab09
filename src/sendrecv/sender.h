// Sends granted messages to one peer, all on one lane.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/list.h"
#include "base/pool.h"
#include "p2p/bulk_protocol.h"
#include "sendrecv/wire.h"

namespace weft::sendrecv {

class Sender;
struct SenderPools;

struct Outgoing final : p2p::Departure, base::Link<> {
  Outgoing(Sender& owner, p2p::Transfer& transfer, const Terms& granted)
      : sender(owner), send(transfer), terms(granted), pieces(granted.cut.piecesIn(transfer.bytes)) {}

  void cancel() override;

  Sender& sender;
  p2p::Transfer& send;
  Terms terms;
  uint32_t pieces;
  uint32_t posted = 0;
  uint32_t completed = 0;
  bool received = false;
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
  Sender(link::Peer& peer, SenderPools& pools);

  void prepare();
  p2p::Departure* depart(p2p::Transfer& send, std::span<const std::byte> terms);
  void dispatch();
  bool on(const Ready& ready);
  bool on(const Received& received);

 private:
  friend struct Outgoing;
  friend struct SentPiece;

  [[nodiscard]] bool isCurrent(const link::LaneName& name) const { return lane_->isOpen() && lane_->name() == name; }
  [[nodiscard]] Outgoing* find(uint64_t firstTag) const;
  bool post(Outgoing& message);
  void onCompletion(SentPiece& piece, const fabric::Completion& completion);
  void onLaneDropped(size_t lane) override;
  void finish(Outgoing& message);
  void forget(Outgoing& message);

  link::Peer& peer_;
  link::OutLanes& lanes_;
  link::OutLane* lane_ = nullptr;  // chosen for good at the first large message
  SenderPools& pools_;
  base::List<Outgoing> messages_;  // granted on the lane that is open
  base::List<Outgoing> stalled_;   // their lane has closed, and the receiver has yet to say what it lacks
  base::List<Outgoing> arrived_;   // their lane closed after that, with completions outstanding
  base::List<SentPiece> inFlight_;
};

}  // namespace weft::sendrecv
