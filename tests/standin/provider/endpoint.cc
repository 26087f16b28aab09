#include "standin/provider/endpoint.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <utility>

#include "standin/provider/domain.h"

namespace weft::standin {
namespace {

bool closesAlone(const Endpoint& endpoint) {
  return endpoint.domain.threading == FI_THREAD_COMPLETION && endpoint.queue != nullptr &&
         endpoint.queue->endpoints == 1;
}

// Every release of cxi waits up to 3 s for the endpoint's transmits to end, and discards their entries. Only a run that
// names a release does, since most tests of failover deregister memory all the time, and hold pauses to a limit.
void awaitTransmits(Endpoint& endpoint) {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + 3s;
  const auto isIdle = [&] {
    const Call call(endpoint.domain, closesAlone(endpoint));
    endpoint.closing = true;
    if (endpoint.queue != nullptr) endpoint.queue->isInClose = true;
    return std::ranges::all_of(endpoint.outflows, [](const auto& entry) { return entry.second.idle(); });
  };
  while (!isIdle() && std::chrono::steady_clock::now() < deadline) std::this_thread::sleep_for(100us);
}

// As on a NIC, pending posts vanish without an entry. Entries that are queued stay.
int closeEndpoint(fid* handle) {
  auto& endpoint = as<Endpoint>(handle);
  Domain& domain = endpoint.domain;
  if (!domain.personality.isEfa() && std::getenv("STANDIN_RELEASE") != nullptr) awaitTransmits(endpoint);
  const Call call(domain, closesAlone(endpoint));
  demand(endpoint.boundRegistrations == 0, "bound registrations", "an endpoint is closed before those bound to it");
  for (const Receive& receive : endpoint.receives) endpoint.forget(receive.space, receive.context);
  for (auto& [peer, flow] : endpoint.outflows) flow.abandon();
  for (auto& [peer, flow] : endpoint.inflows) flow.abandon();
  if (endpoint.enabled) domain.nic.remove(endpoint);
  if (endpoint.av != nullptr) endpoint.av->endpoint = nullptr;
  if (endpoint.queue != nullptr) {
    --endpoint.queue->endpoints;
    endpoint.queue->isInClose = false;
    for (Entry& entry : endpoint.queue->entries) {
      if (entry.depth == &endpoint.transmitDepth || entry.depth == &endpoint.receiveDepth) entry.depth = nullptr;
    }
  }
  --domain.children;
  delete &endpoint;
  return 0;
}

int bindEndpoint(fid* handle, fid* target, uint64_t flags) {
  auto& endpoint = as<Endpoint>(handle);
  const Call call(endpoint.domain);
  demand(!endpoint.enabled, "endpoint state", "bound after fi_enable");
  if (target->fclass == FI_CLASS_EQ) return 0;
  if (target->fclass == FI_CLASS_AV) {
    endpoint.av = &as<AddressVector>(target);
    demand(endpoint.av->domain == &endpoint.domain && endpoint.av->endpoint == nullptr, "endpoint state",
           "the address vector is of another domain or endpoint");
    endpoint.av->endpoint = &endpoint;
    return 0;
  }
  demand(target->fclass == FI_CLASS_CQ && flags == (FI_TRANSMIT | FI_RECV) &&
             &as<Queue>(target).domain == &endpoint.domain,
         "endpoint state", "only one queue of its own domain can be bound, for both directions");
  endpoint.queue = &as<Queue>(target);
  ++endpoint.queue->endpoints;
  return 0;
}

int controlEndpoint(fid* handle, int command, void* /*argument*/) {
  auto& endpoint = as<Endpoint>(handle);
  Domain& domain = endpoint.domain;
  const Call call(domain);
  if (command != FI_ENABLE) return -FI_ENOSYS;
  demand(!endpoint.enabled && endpoint.av != nullptr && endpoint.queue != nullptr, "endpoint state",
         "enabled twice, or without an address vector and a queue");
  // Within a host efa would go around the NIC, where closing an endpoint does not stop a peer's copy.
  demand(!endpoint.usesSharedMemory || domain.personality.fabric != "efa" || domain.apiVersion < FI_VERSION(1, 21),
         "options", "FI_OPT_SHARED_MEMORY_PERMITTED was left on");
  endpoint.enabled = true;
  domain.nic.add(endpoint);
  return 0;
}

int getName(fid* handle, void* space, size_t* bytes) {
  auto& endpoint = as<Endpoint>(handle);
  const Call call(endpoint.domain);
  demand(endpoint.enabled, "endpoint state", "it has no name before fi_enable");
  const size_t room = std::exchange(*bytes, endpoint.domain.personality.addressBytes);
  if (room < *bytes) return -FI_ETOOSMALL;
  std::memset(space, 0, *bytes);
  std::memcpy(space, &endpoint.name, std::min(sizeof endpoint.name, *bytes));
  return 0;
}

}  // namespace

Endpoint::Endpoint(Domain& owner, uint64_t grantedCaps) : fid_ep{}, domain(owner), caps(grantedCaps) {
  static fi_ops calls = objectCalls(closeEndpoint, bindEndpoint, controlEndpoint);
  static fi_ops_cm nameCalls = [] {
    fi_ops_cm table{};
    table.size = sizeof table;
    table.getname = getName;
    return table;
  }();
  fid = {FI_CLASS_EP, nullptr, &calls};
  ops = optionCalls();
  cm = &nameCalls;
  msg = messageCalls();
  tagged = taggedCalls();
  rma = rmaCalls();
}

void Endpoint::complete(const Place& buffer, const Entry& entry) const {
  if (buffer.registration != nullptr) --buffer.registration->posts;
  queue->add(entry);
}

void Endpoint::forget(const Place& buffer, const void* context) const {
  if (buffer.registration != nullptr) --buffer.registration->posts;
  returnContext(domain, context);
}

int openEndpoint(fid_domain* owner, fi_info* info, fid_ep** made, void* /*context*/) {
  auto& domain = as<Domain>(owner);
  const Call call(domain);
  demand(info->ep_attr->type == FI_EP_RDM && (info->caps & ~domain.personality.allCaps()) == 0 &&
             info->tx_attr->size <= kQueueDepth && info->rx_attr->size <= kQueueDepth,
         "attributes", "the endpoint asks for more than was offered");
  *made = new Endpoint(domain, info->caps);
  ++domain.children;
  return 0;
}

}  // namespace weft::standin
