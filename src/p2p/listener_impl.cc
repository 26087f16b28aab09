#include "p2p/listener_impl.h"

#include <algorithm>
#include <utility>

namespace weft::p2p {

ListenerImpl& ListenerImpl::open(DeviceComms& device, Owner owner) {
  uint64_t nonce = 0;
  while (nonce == 0 || device.listeners.contains(nonce)) nonce = device.engine.device().setup.entropy->next();
  auto* listener = new ListenerImpl(device, owner, nonce);
  device.listeners.emplace(nonce, listener);
  return *listener;
}

Status ListenerImpl::accept(RecvComm*& comm) {
  const Lock lock(device_.mutex);
  if (committed_.empty()) {
    device_.engine.pollBootstrap();
    device_.poll();
  }
  comm = committed_.popFront();

  if (comm == nullptr && connecting_.empty() && !fault_) warnOfLongWait();
  return comm == nullptr && fault_ && connecting_.empty() ? fault_->report() : Status::Ok;
}

void ListenerImpl::warnOfLongWait() {
  const link::Device& device = device_.engine.device();
  // Whoever has stopped asking for a while was not waiting.
  if (device.now() - std::exchange(lastPolledAt_, device.now()) > std::chrono::seconds(10))
    waitingSince_ = device.now();
  const link::Time waited = device.now() - waitingSince_;
  if (waited < std::max<link::Time>(device.setup.peerTimeout, std::chrono::minutes(1))) return;
  if (std::exchange(waitReported_, true)) return;
  base::warn(
      "still waiting after {:.0f} s for a rank to connect to TCP port {}. That rank is late, or has failed, or cannot "
      "reach this host; see the other ranks' logs",
      link::seconds(waited), device.info.bootstrapPort);
}

void ListenerImpl::onPeerFailed(const SharedFault& fault) {
  if (!fault_) fault_ = fault;
}

void ListenerImpl::close() {
  const Lock lock(device_.mutex);
  dispose();
}

void ListenerImpl::dispose() {
  while (Receiver* receiver = connecting_.front()) receiver->dispose();
  while (Receiver* receiver = committed_.front()) receiver->dispose();
  device_.listeners.erase(nonce_);
  delete this;
}

ListenerImpl* findListener(const DeviceComms& device, uint64_t nonce) {
  const auto found = device.listeners.find(nonce);
  return found != device.listeners.end() ? found->second : nullptr;
}

}  // namespace weft::p2p
