// Writes ranges of bytes to one peer's exposed buffers, in stripes over all lanes, each byte exactly once.
//
// A stripe on a lane that was dropped may have landed, may land yet, or may be lost. It is never simply sent again,
// for the receiver may have handed the buffer back. We ask, behind the lane's fence, and resend only what is missing.
//
// With checksums, no stripe is delivered until the receiver has found all right, since one may land on another.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "base/list.h"
#include "base/pool.h"
#include "fabric/mr_cache.h"
#include "link/peer.h"
#include "stripe/lane_meter.h"
#include "stripe/packer.h"
#include "stripe/wire.h"

namespace weft::stripe {

class Sender;
struct InQueue;
struct Stripe;

// One range to write. The user of this layer derives from it, and keeps it alive until it is delivered or cancelled.
class Transfer : public base::Link<>, public base::Link<InQueue> {
 protected:
  // `source` has at least one byte.
  Transfer(const fabric::LocalBuffer& source, const RemoteBuffer& remote)
      : source_(source), remote_(remote), blockBytes_(blockBytesFor(source.bytes)), blocks_(blocksIn(source.bytes)) {}
  ~Transfer() = default;

  // All of it is in the remote buffer, and the sender has forgotten it. Before a source without a registration is
  // freed, call Peer::releaseSource.
  virtual void onDelivered() = 0;

 private:
  friend class Sender;

  [[nodiscard]] size_t bytesOf(const BlockRun& run) const {
    return std::min(source_.bytes, (run.first + run.count) * blockBytes_) - run.first * blockBytes_;
  }

  fabric::LocalBuffer source_;
  RemoteBuffer remote_;
  size_t blockBytes_;
  uint32_t blocks_;
  uint32_t blocksPerStripe_ = 0;  // at most
  uint32_t postedBlocks_ = 0;
  uint32_t deliveredBlocks_ = 0;
  fabric::NicSet remoteNics_ = 0;
  bool needsTransferDone_ = false;
  bool hasLostAStripe_ = false;

  // With checksums.
  enum class Verdict : uint8_t {
    Awaited,
    Right,   // the receiver has checked all of it
    Doubted  // it must be asked about each stripe
  };
  Verdict verdict_ = Verdict::Awaited;
  base::List<Stripe> written_;  // those that are not queried or missing, until the verdict is Right
  uint32_t writtenBlocks_ = 0;
  Time writtenAt_{};
  unsigned timesOverwritten_ = 0;
};

// A run of a transfer: in flight on a lane, written, queried, or waiting to be sent again.
struct Stripe final : link::LanePost {
  Stripe(Sender& owner, base::Pool<Stripe>& home, Transfer* of, const BlockRun& blocks)
      : sender(owner), pool(home), transfer(of), run(blocks) {}

  [[gnu::flatten]] void complete(const fabric::Completion& completion) override;
  void stage(fabric::Buffer& bytes, fabric::WriteTarget& target) override { packing.buffer->stage(bytes, target); }
  void leavePacker() { std::exchange(packer, nullptr)->end(packing); }

  Sender& sender;
  base::Pool<Stripe>& pool;
  Transfer* transfer;  // null once its completion or its status no longer matters; the sender may be gone then
  BlockRun run;
  size_t lane = 0;
  Time postedAt{};
  bool wasWritten = false;  // in full, at least once
  size_t meteredBytes = 0;

  // On a device that packs, while the post is pending.
  Packer* packer = nullptr;
  Packer::Post packing;
};

class Sender : public link::PeerClient {
 public:
  // The pool and any packer belong to the device, since a stripe's completion can come after its peer is gone.
  Sender(link::Peer& peer, base::Pool<Stripe>& stripes, Packer* packer)
      : peer_(peer),
        lanes_(peer.outLanes()),
        stripes_(stripes),
        packer_(packer),
        hasChecksums_(peer.traits().needsChecksums) {}
  ~Sender() override;

  // Has a lane opened. Call it as soon as a transfer is foreseen, and before each start.
  void openLane();
  void start(Transfer& transfer);
  // On return the source is read no more, and each lane on which a stripe may still land has its CloseLane queued.
  void cancel(Transfer& transfer);

 private:
  friend struct Stripe;

  bool onMessage(uint8_t type, base::Reader& reader) override;
  void tick() override;
  void service() override;
  void onOutLaneDropped(size_t lane, link::OrphanedPosts& orphans) override;

  void query(Transfer& transfer, const Stripe& stripe) noexcept;
  void makeMeters();
  void countLanesInUse();
  [[gnu::cold, gnu::noinline]] void addSecondLane(size_t rail);
  [[gnu::flatten, gnu::noinline]] void postBacklog();
  bool postNext(link::LaneMask& usable, Time now);
  bool post(Transfer& transfer, const BlockRun& run, size_t lane, Time now, bool wasWritten);
  [[gnu::noinline]] bool writeThroughPacker(link::OutLane& lane, const fabric::Buffer& source,
                                            const fabric::WriteTarget& target, Stripe& stripe);
  // Returns the stripe's size on the wire.
  [[gnu::noinline]] size_t tellPackerOfDelivery(Stripe& stripe, size_t bytes);
  void takeTurns(Transfer& transfer, size_t bytes);
  // True if the stripe is still needed.
  bool onCompletion(Stripe& stripe, const fabric::Completion& completion);
  [[gnu::noinline]] bool onWritten(Stripe& stripe);
  void keepWritten(Stripe& stripe);
  void doubt(Transfer& transfer);
  void queryWritten(Transfer& transfer);
  void noteUndamaged();
  [[nodiscard]] Transfer* find(TargetId id) const;
  [[nodiscard]] link::LaneMask avoiding(size_t lane, link::LaneMask usable) const;
  void noteProgress(size_t bytes);
  void onDelivered(Transfer& transfer, uint32_t blocks);
  [[gnu::noinline]] void finish(Transfer& transfer);
  void forget(Transfer& transfer);
  bool on(const StripeStatus& status);
  bool on(const ImmediatesLost& lost);
  bool on(const TransferChecked& checked);
  bool on(const ChecksumFailed& failed);
  bool on(const StripesOverwritten& overwritten);

  link::Peer& peer_;
  link::OutLanes& lanes_;
  base::Pool<Stripe>& stripes_;
  Packer* packer_;
  bool hasChecksums_;
  std::vector<LaneMeter> meters_;  // by lane

  base::List<Transfer> transfers_;
  base::List<Transfer, InQueue> queue_;  // those with blocks that were never posted
  std::array<base::List<Stripe>, link::kMaxLanes> inFlight_;
  base::List<Stripe> queried_;
  base::List<Stripe> toResend_;
  unsigned damagedInARow_ = 0;  // stripes, since one last arrived right
  base::Backoff damageBackoff_{std::chrono::milliseconds(1), std::chrono::milliseconds(20)};
  size_t backlogBytes_ = 0;  // in queue_ and toResend_
  size_t openTransfers_ = 0;
  size_t transfersWithLosses_ = 0;
  size_t turnBytes_ = 0;
  size_t lanesInUse_ = 1;  // as of the last tick
  size_t railsInUse_ = 1;
};

}  // namespace weft::stripe
