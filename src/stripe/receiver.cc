#include "stripe/receiver.h"

#include <array>
#include <utility>

namespace weft::rdma {
namespace {

// Grants given ahead of their message may never be used, so they must not take the slots that announced ones need.
constexpr size_t kMostSlotsForEarlyGrants = kMaxSlots / 2;
constexpr size_t kMostOpenQueries = size_t{1} << 16;

}  // namespace

void Target::expect() {
  blocks = blocksIn(receive.bytes);
  if (!target_id) {
    if (!granter.grant(*this)) granter.awaitingSlot_.pushBack(*this);
    return;
  }
  if (doubted) granter.peer_.channel().send(Doubt{*target_id});
  granter.finishIfWhole(*this);
}

void Target::cancel(p2p::Exposure exposure) {
  link::InLanes& lanes = granter.peer_.inLanes();
  const bool exposed = target_id && exposure == p2p::Exposure::Writing;
  granter.forget(*this);
  if (exposed) lanes.fenceAll();
}

void Target::onLanded(const Run& run, size_t nic) {
  receive.wroteThrough |= fabric::nicBit(nic);
  landed.add(run);
  granter.finishIfWhole(*this);
}

Granter::Granter(link::Peer& peer, GranterPools& pools) : peer_(peer), pools_(pools) { peer.inLanes().observe(*this); }

p2p::Landing& Granter::admit(p2p::Incoming& receive) {
  Target& target = pools_.targets.make(*this, receive);
  if (pools_.slots.taken() < kMostSlotsForEarlyGrants) grant(target);
  return target;
}

bool Granter::grant(Target& target) {
  const link::Device& device = peer_.device();
  target.target_id = pools_.slots.take(target, device.pollEpoch);
  if (!target.target_id) return false;
  granted_.pushBack(target);

  const p2p::Incoming& receive = target.receive;
  Terms terms{*target.target_id, 0, {}};
  terms.address = fabric::remoteAddress(device.traits, receive.data, receive.mr->offsetOf(receive.data));
  const size_t keys = device.traits.providerPicksKeys ? device.nics.size() : 1;
  for (size_t nic = 0; nic < keys; ++nic) terms.keys.push(receive.mr->region(0).key(nic));

  static_assert(sizeof terms <= p2p::kMaxTermsBytes);
  std::array<std::byte, p2p::kMaxTermsBytes> encoded{};
  target.receive.grant(std::span(encoded).first(base::encodeInto(encoded, terms)));
  return true;
}

void Granter::finishIfWhole(Target& target) {
  if (target.blocks != 0 && target.landed.isAllOf(target.blocks)) finish(target);
}

void Granter::finish(Target& target) {
  target.receive.finish();
  forget(target);
}

void Granter::forget(Target& target) {
  link::Device& device = peer_.device();
  // On the sender's word, with immediates outstanding. They must not reach the slot's next holder.
  if (device.traits.hasImmediateData && target.landed.count() < target.blocks) {
    for (fabric::Domain* domain : device.endpoints.laneDomains()) domain->catchUp();
  }
  if (target.target_id) pools_.slots.give(*target.target_id, device.pollEpoch);
  pools_.targets.destroy(target);
}

void Granter::onLaneClosed(const link::LaneName& /*lane*/) {
  if (!peer_.device().traits.hasImmediateData) return;
  for (Target& target : granted_) {
    if (!std::exchange(target.doubted, true) && target.blocks != 0) peer_.channel().send(Doubt{*target.target_id});
  }
}

// The lane is fenced by now, but immediates of what it delivered may still be queued. The answer waits for them.
bool Granter::on(const Query& query) {
  if (queries_.size() == kMostOpenQueries) return false;
  queries_.push_back({query, peer_.device().pollEpoch.mark()});
  peer_.wake();
  return true;
}

bool Granter::on(const Done& done) {
  Target* target = find(done.target_id);
  if (target == nullptr) return true;
  if (target->blocks == 0) return false;
  target->receive.wroteThrough |= done.nics;
  finish(*target);
  return true;
}

void Granter::catchUp() {
  while (!queries_.empty() && peer_.device().pollEpoch.handled(queries_.front().askedAt)) {
    peer_.channel().send(Verdict{lacks(queries_.front().query)});
    queries_.pop_front();
  }
  if (!queries_.empty()) peer_.wake();
  while (!awaitingSlot_.empty() && grant(*awaitingSlot_.front())) {
  }
}

Target* Granter::find(TargetId target_id) const {
  Target* target = pools_.slots.find(slotOf(target_id));
  return target != nullptr && &target->granter == this && target->target_id == target_id ? target : nullptr;
}

// A grant that is gone wants nothing more: it was filled, or the sender has been told that it was cancelled.
bool Granter::lacks(const Query& query) const {
  const Target* target = find(query.target_id);
  return target != nullptr && !target->landed.has(query.run.first);
}

}  // namespace weft::rdma
