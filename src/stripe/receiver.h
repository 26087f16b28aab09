// Exposes buffers to one peer's writes, and keeps count of what has landed in them.
//
// A block is resent only after we have said, behind a fence, that it is missing. So when the last block is counted,
// no second copy of any block is on its way, and the buffer can be handed back.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>

#include "base/list.h"
#include "base/pool.h"
#include "fabric/mr_cache.h"
#include "link/peer.h"
#include "stripe/block_set.h"
#include "stripe/slots.h"
#include "stripe/wire.h"

namespace weft::stripe {

class Receiver;

// A stripe with a checksum that has landed, until its target is full or its sender has been told that it failed.
struct StripeCheck : base::Link<> {
  enum class State : uint8_t { AwaitsSize, Passed, Failed };

  StripeCheck(const BlockRun& blocks, const fabric::Completion& completion) : run(blocks), write(completion) {}

  BlockRun run;
  fabric::Completion write;  // with its immediate data and its checksum
  State state = State::AwaitsSize;
};

// One buffer to be written. The user of this layer derives from it, and keeps it alive until it is filled or cancelled.
class Target : public base::Link<> {
 protected:
  // `mr` covers the buffer that starts at `data`.
  Target(Receiver& receiver, std::byte* data, const fabric::MrHandle& mr) : receiver_(receiver), data_(data), mr_(mr) {}
  ~Target() = default;

  // Pass this on to the sender.
  virtual void onExposed(const RemoteBuffer& remote) = 0;
  // All of it has landed, through these NICs. Nothing more will, and the receiver has forgotten it.
  virtual void onFilled(fabric::NicSet nics) = 0;

  Receiver& receiver_;

 private:
  friend class Receiver;
  friend class Slots;

  void onLanded(const BlockRun& run, const fabric::Completion& completion);

  std::byte* data_;
  const fabric::MrHandle& mr_;
  std::optional<TargetId> id_;  // once it is exposed
  uint32_t blocks_ = 0;         // zero until its size is known, which may be after the data has landed
  bool mayHaveLostImmediates_ = false;
  fabric::NicSet nics_ = 0;
  BlockSet landed_;
  size_t bytes_ = 0;
  base::List<StripeCheck> checks_;
  uint32_t checkCount_ = 0;
  fabric::ExactRegion* region_ = nullptr;  // with checksums, it is exposed through this
  bool needsRecheck_ = false;
};

class Receiver : public link::PeerClient {
 public:
  Receiver(link::Peer& peer, Slots& slots, base::Pool<StripeCheck>& checks)
      : peer_(peer), slots_(slots), checks_(checks), hasChecksums_(peer.traits().needsChecksums) {}
  ~Receiver() override;

  // Exposes a buffer that may never be written, unless slots are short. At most `room` bytes will come, but a
  // misplaced write may change any of those.
  void exposeEarly(Target& target, size_t room);
  // Says how many bytes will come, at least one. The buffer is exposed as soon as it can be, or may be filled already.
  void expect(Target& target, size_t bytes);
  // On return nothing more lands. Without `fence`, the caller knows that the sender has no write under way and will
  // start none. With it, the caller must tell the sender to stop, in a message that it queues before the next poll.
  void cancel(Target& target, bool fence);

 protected:
  void service() override;

 private:
  friend class Target;

  struct OpenQuery {
    StripeQuery query;
    link::PollEpoch::Mark receivedAt;
  };

  bool onMessage(uint8_t type, base::Reader& reader) override;
  void onInLaneClosed() override;

  void exposeOrAwaitSlot(Target& target);
  bool expose(Target& target);
  void finishIfFilled(Target& target);
  [[gnu::noinline]] void finish(Target& target);
  void forget(Target& target);
  bool on(const StripeQuery& query);
  bool on(const TransferDone& done);
  [[nodiscard]] Target* find(TargetId id) const;
  // Nothing if a check has to end first.
  std::optional<StripeStatus> answer(const StripeQuery& query);

  // receiver_checks.cc
  bool on(const StripeWritten& written);
  [[gnu::noinline]] void exposeThroughOwnRegion(Target& target, size_t bytes);
  [[gnu::noinline]] bool exposeIfRegionIsReady(Target& target);
  [[gnu::cold, gnu::noinline]] void onNoRegion(const Error& error);
  [[gnu::noinline]] void addCheck(Target& target, const BlockRun& run, const fabric::Completion& write);
  [[gnu::noinline]] void onSizeKnown(Target& target);
  void settle(Target& target, StripeCheck& check);
  [[gnu::cold, gnu::noinline]] bool recheck(Target& target);
  void destroy(Target& target, StripeCheck& check);
  [[gnu::noinline]] void dropChecks(Target& target);

  link::Peer& peer_;
  Slots& slots_;
  base::Pool<StripeCheck>& checks_;
  bool hasChecksums_;
  base::List<Target> exposed_;
  base::List<Target> awaitingRegion_;
  base::List<Target> awaitingSlot_;
  std::deque<OpenQuery> queries_;
};

inline void Target::onLanded(const BlockRun& run, const fabric::Completion& completion) {
  nics_ |= fabric::nicBit(completion.nic);
  receiver_.hasChecksums_ ? receiver_.addCheck(*this, run, completion) : landed_.add(run);
  receiver_.finishIfFilled(*this);
}

inline void Receiver::finishIfFilled(Target& target) {
  if (target.blocks_ != 0 && target.landed_.isAllOf(target.blocks_)) finish(target);
}

}  // namespace weft::stripe
