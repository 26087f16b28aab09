#include "link/outlet.h"

#include <utility>

namespace weft::link {

Result<void> Outlet::open(fabric::Port& shared, const fabric::Address& target) {
  const Result<fabric::Route> route = shared.addRoute(target);
  if (!route) return failure(route.error());
  close();
  port_ = &shared;
  route_ = *route;
  return {};
}

Result<void> Outlet::open(std::unique_ptr<fabric::Port> own, const fabric::Address& target) {
  Result<void> opened = open(*own, target);
  if (opened) own_ = std::move(own);
  return opened;
}

bool Outlet::send(Packet& packet, Time now) {
  if (port_ == nullptr || !backoff_.due(now)) return false;
  const fabric::Posting posting = port_->send(route_, packet.buffer(), packet);
  if (posting == fabric::Posting::Busy || posting == fabric::Posting::Failed) {
    backoff_.refused(now);
    return false;
  }
  if (posting == fabric::Posting::Pending) ++packet.holders;
  backoff_.reset();
  if (!connectedAt_) connectedAt_ = now;
  return true;
}

void Outlet::close() {
  if (port_ != nullptr && !own_) port_->removeRoute(route_);
  own_.reset();
  port_ = nullptr;
  connectedAt_.reset();
  backoff_.reset();
}

}  // namespace weft::link
