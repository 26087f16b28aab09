#include "standin/provider/inflow.h"

#include <algorithm>

#include "standin/provider/domain.h"
#include "standin/provider/endpoint.h"

namespace weft::standin {
namespace {

// How much of the packet lies within a place that may be shorter than its transfer.
size_t bytesWithin(const Place& place, const Header& header) {
  return std::min(header.packetBytes(), place.bytes - std::min(place.bytes, header.offset()));
}

}  // namespace

Answer Inflow::take(Packet& packet) {
  const Header& header = packet.header;
  oldestTransfer_ = std::max(oldestTransfer_, header.oldestTransfer);
  for (auto old = arrivals_.begin(); old != arrivals_.end() && old->first < oldestTransfer_;) {
    old = old->second.receive ? std::next(old) : arrivals_.erase(old);
  }
  if (header.transfer < oldestTransfer_) return Answer::None;
  if (header.kind == Kind::Read) {
    Place source;
    const Answer answer = locate(header, FI_REMOTE_READ, source);
    if (answer != Answer::Taken) return answer;
    packet.header.data = bytesWithin(source, header);
    fetch(source, header.offset(), packet.payload, header.data);
    return answer;
  }

  Arrival& arrival = arrivals_[header.transfer];
  if (arrival.landed.empty()) arrival.landed.resize(arrival.missing = header.packets());
  if (arrival.landed[header.packet]) return Answer::Taken;
  const Answer answer = header.kind == Kind::Write ? takeWrite(packet, arrival) : takeMessage(packet, arrival);
  if (answer == Answer::Taken) {
    arrival.landed[header.packet] = true;
    --arrival.missing;
  }
  return answer;
}

Answer Inflow::takeMessage(const Packet& packet, Arrival& arrival) {
  const Header& header = packet.header;
  const bool tagged = header.kind == Kind::Tagged;
  if (!arrival.receive) arrival.receive = claimReceive(tagged ? std::optional(header.keyOrTag) : std::nullopt);
  if (!arrival.receive) return Answer::NotReady;
  const Receive receive = *arrival.receive;
  demand(header.bytes <= receive.space.bytes, "size limits", "a message is larger than its receive");
  land(receive.space, header.offset(), packet.payload, header.packetBytes(), header.ordered);
  if (arrival.missing == 1) {
    const fi_cq_data_entry fields{receive.context, FI_RECV | (tagged ? FI_TAGGED : FI_MSG), header.bytes, nullptr, 0};
    endpoint_.complete(receive.space, {fields, 0, &endpoint_.receiveDepth});
    arrival.receive.reset();
  }
  return Answer::Taken;
}

Answer Inflow::takeWrite(const Packet& packet, const Arrival& arrival) {
  const Header& header = packet.header;
  Place target;
  if (const Answer answer = locate(header, FI_REMOTE_WRITE, target); answer != Answer::Taken) return answer;
  if (target.gpu != nullptr && header.bytes < 4096 && machineLacks("small-acks", endpoint_.domain.adapter)) {
    land(target, header.offset(), packet.payload, bytesWithin(target, header), header.ordered);
    return Answer::None;
  }
  const bool notifies = header.hasData && arrival.missing == 1;
  Entry immediate{{nullptr, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA, 0, nullptr, header.data}, 0, nullptr};
  Receive used;
  // Only the consuming of a posted receive keeps immediate data from overrunning the queue.
  if (notifies && (endpoint_.domain.mode & FI_RX_CQ_DATA) != 0) {
    const std::optional<Receive> receive = claimReceive(std::nullopt);
    if (!receive) return Answer::NotReady;
    used = *receive;
    immediate.fields.op_context = used.context;
    immediate.depth = &endpoint_.receiveDepth;
  }
  land(target, header.offset(), packet.payload, bytesWithin(target, header), header.ordered);
  if (notifies) endpoint_.complete(used.space, immediate);
  return Answer::Taken;
}

// A key that was once valid is refused but is no breach, since a late writer cannot know that it has expired.
Answer Inflow::locate(const Header& header, uint64_t right, Place& place) const {
  const Domain& domain = endpoint_.domain;
  if (domain.personality.knowsInitiators && !endpoint_.av->knows(header.from)) {
    demand(endpoint_.av->everKnown.contains(header.from), "addresses", "the target does not know the initiator");
    return Answer::UnknownInitiator;
  }
  const auto found = domain.byKey.find(header.keyOrTag);
  if (found == domain.byKey.end()) {
    demand(!domain.has(FI_MR_PROV_KEY) || domain.keysEverPicked.contains(header.keyOrTag), "keys",
           "this NIC never gave out that key");
    return Answer::BadKey;
  }
  Registration& registration = *found->second;
  if (domain.has(FI_MR_ENDPOINT)) {
    demand(registration.enabled && registration.endpoint == &endpoint_, "bound registrations",
           "the target's registration is not enabled on this endpoint");
  }
  demand((registration.rights & endpoint_.caps & right) != 0, "keys", "the target does not allow this access");
  const uint64_t origin = domain.has(FI_MR_VIRT_ADDR) ? reinterpret_cast<uintptr_t>(registration.start) : 0;
  demand(registration.covers(header.address - origin, header.bytes), "address mode",
         "the target is outside its registration");
  const size_t offset = header.address - origin;
  const size_t mapped = registration.mappedBytes - std::min(registration.mappedBytes, offset);
  place = reach(endpoint_, {registration.start + offset, std::min<size_t>(header.bytes, mapped), &registration});
  if (place.gpu != nullptr && machineLacks("answers", domain.adapter)) return Answer::NotReady;
  return place.gpu != nullptr && machineLacks("access", domain.adapter) ? Answer::BadKey : Answer::Taken;
}

std::optional<Receive> Inflow::claimReceive(std::optional<uint64_t> tag) {
  auto& receives = endpoint_.receives;
  const auto found = std::find_if(receives.begin(), receives.end(), [&](const Receive& it) { return it.tag == tag; });
  if (found == receives.end()) return std::nullopt;
  const Receive receive = *found;
  receives.erase(found);
  return receive;
}

void Inflow::abandon() {
  for (const auto& [transfer, arrival] : arrivals_) {
    if (arrival.receive) endpoint_.forget(arrival.receive->space, arrival.receive->context);
  }
}

}  // namespace weft::standin
