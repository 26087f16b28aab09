#include "sim/endpoint_state.h"

#include <algorithm>
#include <cerrno>

namespace weft::sim {

void EndpointState::deliver(std::span<const std::byte> message) {
  if (receives.empty()) {
    unexpected.emplace_back(message.begin(), message.end());
    return;
  }
  const Receive receive = receives.front();
  receives.pop_front();
  const size_t bytes = std::min(message.size(), receive.space.bytes);
  domain->arena().land(receive.space.data, message.first(bytes));
  complete(receive.operation, bytes, bytes < message.size() ? EMSGSIZE : 0);
}

void EndpointState::post(const Receive& receive) {
  receives.push_back(receive);
  if (unexpected.empty()) return;
  deliver(unexpected.front());
  unexpected.pop_front();
}

std::optional<EndpointState::Receive> EndpointState::takeTagged(uint64_t tag) {
  const auto found = std::find_if(taggedReceives.begin(), taggedReceives.end(),
                                  [&](const Receive& receive) { return receive.tag == tag; });
  if (found == taggedReceives.end()) return std::nullopt;
  const Receive receive = *found;
  taggedReceives.erase(found);
  return receive;
}

std::optional<EndpointState::Receive> EndpointState::takeHeld(size_t transfer) {
  const auto found = std::ranges::find(held, transfer, &HeldReceive::transfer);
  if (found == held.end()) return std::nullopt;
  const Receive receive = found->receive;
  held.erase(found);
  return receive;
}

void EndpointState::complete(fabric::Operation* operation, size_t value, int error, uint32_t checksum) const {
  domain->complete({operation, static_cast<uint32_t>(value), error, static_cast<uint8_t>(link->index), checksum}, id);
}

void EndpointState::close() {
  open = false;
  domain->loseSomeImmediates(id);
  for (const Receive& receive : std::exchange(receives, {})) complete(receive.operation, 0, ECANCELED);
  for (const Receive& receive : std::exchange(taggedReceives, {})) complete(receive.operation, 0, ECANCELED);
  for (const HeldReceive& entry : std::exchange(held, {})) complete(entry.receive.operation, 0, ECANCELED);
  unexpected.clear();
}

}  // namespace weft::sim
