// Grants buffers to one peer and keeps count of what has landed in them.
//
// A block is resent only after we have said, behind a fence, that it is lacking. So when the last block is counted,
// no second copy of any block is on its way, and the buffer can be handed back.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>

#include "base/list.h"
#include "base/pool.h"
#include "p2p/bulk_protocol.h"
#include "stripe/block_set.h"
#include "stripe/slots.h"
#include "stripe/wire.h"

namespace weft::rdma {

class Granter;

struct Target final : p2p::Landing, base::Link<> {
  Target(Granter& owner, p2p::Incoming& incoming) : granter(owner), receive(incoming) {}

  void expect() override;
  void cancel(p2p::Exposure exposure) override;
  void onLanded(const Run& run, size_t nic);

  Granter& granter;
  p2p::Incoming& receive;
  std::optional<TargetId> target_id;
  uint32_t blocks = 0;  // zero until the size is announced, which may be after the data has landed
  bool doubted = false;
  BlockSet landed;
};

struct GranterPools {
  base::Pool<Target> targets;
  Slots slots;
};

class Granter final : private link::InLaneObserver {
 public:
  Granter(link::Peer& peer, GranterPools& pools);

  p2p::Landing& admit(p2p::Incoming& receive);
  void service() {
    if (!queries_.empty() || !awaitingSlot_.empty()) catchUp();
  }

  bool on(const Query& query);
  bool on(const Done& done);

 private:
  friend struct Target;

  struct OpenQuery {
    Query query;
    link::PollEpoch::Mark askedAt;
  };

  void catchUp();
  bool grant(Target& target);
  void finishIfWhole(Target& target);
  [[gnu::noinline]] void finish(Target& target);
  void forget(Target& target);
  void onLaneClosed(const link::LaneName& lane) override;
  [[nodiscard]] Target* find(TargetId target_id) const;
  [[nodiscard]] bool lacks(const Query& query) const;

  link::Peer& peer_;
  GranterPools& pools_;
  base::List<Target> granted_;
  base::List<Target> awaitingSlot_;
  std::deque<OpenQuery> queries_;
};

}  // namespace weft::rdma
