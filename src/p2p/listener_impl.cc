#include "p2p/listener_impl.h"

#include <algorithm>
#include <utility>

namespace weft::p2p {

ListenerImpl& ListenerImpl::open(DeviceComms& device, Owner owner) {
  uint64_t id = 0;
  while (id == 0 || device.listeners.contains(id)) id = device.engine.setup().entropy->next();
  auto* listener = new ListenerImpl(device, owner, id);
  device.listeners.emplace(id, listener);
  return *listener;
}

Status ListenerImpl::accept(RecvComm*& comm) {
  const Lock lock(device_.engine.mutex());
  if (committed_.empty()) {
    device_.engine.pollBootstrap();
    device_.engine.poll();
  }
  comm = committed_.popFront();

  if (comm == nullptr && connecting_.empty() && !fault_) warnOfLongWait();
  return comm == nullptr && fault_ && connecting_.empty() ? fault_->report() : Status::Ok;
}

void ListenerImpl::warnOfLongWait() {
  const link::Setup& setup = device_.engine.setup();
  const link::Time now = device_.engine.now();
  // Whoever has stopped asking for a while was not waiting.
  if (now - std::exchange(lastCalledAt_, now) > std::chrono::seconds(10)) waitingSince_ = now;
  const link::Time waited = now - waitingSince_;
  if (waited < std::max<link::Time>(setup.peerTimeout, std::chrono::minutes(1))) return;
  if (std::exchange(waitReported_, true)) return;
  base::warn(
      "still waiting after {:.0f} s for a rank to connect to TCP port {}. That rank is late, or has failed, or cannot "
      "reach this host; see the other ranks' logs",
      link::seconds(waited), setup.bootstrap->port());
}

void ListenerImpl::onPeerFailed(const base::SharedFault& fault) {
  if (!fault_) fault_ = fault;
}

void ListenerImpl::close() {
  const Lock lock(device_.engine.mutex());
  destroy();
}

void ListenerImpl::destroy() {
  while (Receiver* receiver = connecting_.front()) receiver->destroy();
  while (Receiver* receiver = committed_.front()) receiver->destroy();
  device_.listeners.erase(id_);
  delete this;
}

}  // namespace weft::p2p
