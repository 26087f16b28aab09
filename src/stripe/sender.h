// Writes granted messages to one peer, in stripes over all lanes.
//
// A stripe on a lane that was dropped may have landed, may land yet, or may be lost. It is never simply sent again,
// for the receive may have finished. We ask, behind the lane's fence, and resend only what the receiver lacks.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/list.h"
#include "base/pool.h"
#include "p2p/bulk_protocol.h"
#include "stripe/lane_meter.h"
#include "stripe/wire.h"

namespace weft::rdma {

class Writer;
struct Queued;
struct WriterPools;

struct Message final : p2p::Departure, base::Link<>, base::Link<Queued> {
  Message(Writer& owner, p2p::Transfer& transfer, const Terms& granted)
      : writer(owner),
        send(transfer),
        terms(granted),
        blockBytes(blockBytesFor(transfer.bytes)),
        blocks(blocksIn(transfer.bytes)) {}

  void cancel() override;
  [[nodiscard]] size_t bytesOf(const Run& run) const {
    return std::min(send.bytes, (run.first + run.count) * blockBytes) - run.first * blockBytes;
  }

  Writer& writer;
  p2p::Transfer& send;
  Terms terms;
  size_t blockBytes;
  uint32_t blocks;
  uint32_t longestRun = 0;  // that the provider and an immediate allow
  uint32_t usualRun = 0;    // a lane's share
  uint32_t postedBlocks = 0;
  uint32_t deliveredBlocks = 0;
  size_t lane = 0;        // of its latest run
  size_t owedToLane = 0;  // bytes that must follow there, to make up the least stripe
  fabric::NicSet remoteNics = 0;
  bool wantsDone = false;
};

// A run of a message: in flight on a lane, asked about, or to be sent again.
struct Stripe final : fabric::Operation, base::Link<> {
  Stripe(WriterPools& home, Message* of, const Run& blocks) : pools(home), message(of), run(blocks) {}

  [[gnu::flatten]] void complete(const fabric::Completion& completion) override;

  WriterPools& pools;
  Message* message;  // null once its completion, or its verdict, no longer matters
  Run run;
  size_t lane = 0;
  Time postedAt{};
};

// Belongs to the device, since a stripe's completion can come after its peer is gone.
struct WriterPools {
  base::Pool<Message> messages;
  base::Pool<Stripe> stripes;
};

class Writer final : private link::OutLaneObserver {
 public:
  Writer(link::Peer& peer, WriterPools& pools);
  ~Writer() override;

  void prepare();
  p2p::Departure* depart(p2p::Transfer& send, std::span<const std::byte> terms);
  void dispatch();

  bool on(const Verdict& verdict);
  bool on(const Doubt& doubt);

 private:
  friend struct Message;
  friend struct Stripe;

  [[nodiscard]] Demand demandOf(const Message& message, size_t owedBytes) const;
  void updateMeters();
  [[gnu::flatten, gnu::noinline]] void dispatchBacklog();
  bool dispatchOne(LaneSet& usable, Time now);
  bool post(Message& message, const Run& run, size_t lane, Time now);
  void takeTurns(Message& message, size_t bytes);
  void onCompletion(Stripe& stripe, const fabric::Completion& completion);
  void onDelivered(Message& message, const Run& run);
  [[gnu::noinline]] void finish(Message& message);
  void onLaneDropped(size_t lane) override;
  void cancel(Message& message);
  void forget(Message& message);
  void meterLanes();

  link::Peer& peer_;
  link::OutLanes& lanes_;
  WriterPools& pools_;
  std::vector<LaneMeter> meters_;

  base::List<Message> messages_;
  base::List<Message, Queued> queue_;  // those with blocks that were never posted
  std::array<base::List<Stripe>, link::kMaxLanes> inFlight_;
  base::List<Stripe> askedAbout_;
  base::List<Stripe> toResend_;
  size_t backlogBytes_ = 0;
  size_t turnBytes_ = 0;
};

}  // namespace weft::rdma
