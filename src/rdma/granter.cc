#include "rdma/granter.h"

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
  if (!ticket) {
    if (!granter.grant(*this)) granter.awaitingSlot_.pushBack(*this);
    return;
  }
  if (doubted) granter.peer_.channel().send(Doubt{*ticket});
  granter.finishIfWhole(*this);
}

void Target::cancel(match::Exposure exposure) {
  link::InLanes& lanes = granter.peer_.inLanes();
  const bool exposed = ticket && exposure == match::Exposure::Writing;
  granter.forget(*this);
  if (exposed) lanes.fenceAll();
}

void Target::onLanded(const Run& run, size_t nic) {
  receive.wroteThrough |= fabric::nicBit(nic);
  landed.add(run);
  granter.finishIfWhole(*this);
}

Granter::Granter(link::Peer& peer, GranterPools& pools) : peer_(peer), pools_(pools) { peer.inLanes().observe(*this); }

match::Landing& Granter::admit(match::Incoming& receive) {
  Target& target = pools_.targets.make(*this, receive);
  if (pools_.slots.taken() < kMostSlotsForEarlyGrants) grant(target);
  return target;
}

bool Granter::grant(Target& target) {
  const link::Device& device = peer_.device();
  target.ticket = pools_.slots.take(target, device.backlog);
  if (!target.ticket) return false;
  granted_.pushBack(target);

  const match::Incoming& receive = target.receive;
  Terms terms{*target.ticket, 0, {}};
  terms.address = fabric::remoteAddress(device.traits, receive.data, receive.binding->offsetOf(receive.data));
  const size_t keys = device.traits.providerPicksKeys ? device.nics.size() : 1;
  for (size_t nic = 0; nic < keys; ++nic) terms.keys.push(receive.binding->region(0).key(nic));

  static_assert(sizeof terms <= match::kMaxTermsBytes);
  std::array<std::byte, match::kMaxTermsBytes> encoded{};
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
  // On the sender's word, with notices outstanding. They must not reach the slot's next holder.
  if (device.traits.hasNotices && target.landed.count() < target.blocks) {
    for (fabric::Domain* domain : device.ports.laneDomains()) domain->catchUp();
  }
  if (target.ticket) pools_.slots.give(*target.ticket, device.backlog);
  pools_.targets.destroy(target);
}

void Granter::onLaneClosed(const link::LaneName& /*lane*/) {
  if (!peer_.device().traits.hasNotices) return;
  for (Target& target : granted_) {
    if (!std::exchange(target.doubted, true) && target.blocks != 0) peer_.channel().send(Doubt{*target.ticket});
  }
}

// The lane is fenced by now, but notices of what it delivered may still be queued. The answer waits for them.
bool Granter::on(const Query& query) {
  if (queries_.size() == kMostOpenQueries) return false;
  queries_.push_back({query, peer_.device().backlog.mark()});
  peer_.wake();
  return true;
}

bool Granter::on(const Done& done) {
  Target* target = find(done.ticket);
  if (target == nullptr) return true;
  if (target->blocks == 0) return false;
  target->receive.wroteThrough |= done.nics;
  finish(*target);
  return true;
}

void Granter::catchUp() {
  while (!queries_.empty() && peer_.device().backlog.handled(queries_.front().askedAt)) {
    peer_.channel().send(Verdict{lacks(queries_.front().query)});
    queries_.pop_front();
  }
  if (!queries_.empty()) peer_.wake();
  while (!awaitingSlot_.empty() && grant(*awaitingSlot_.front())) {
  }
}

Target* Granter::find(Ticket ticket) const {
  Target* target = pools_.slots.find(slotOf(ticket));
  return target != nullptr && &target->granter == this && target->ticket == ticket ? target : nullptr;
}

// A grant that is gone wants nothing more: it was filled, or the sender has been told that it was cancelled.
bool Granter::lacks(const Query& query) const {
  const Target* target = find(query.ticket);
  return target != nullptr && !target->landed.has(query.run.first);
}

}  // namespace weft::rdma
