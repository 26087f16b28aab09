#include "link/outlet.h"

#include <utility>

namespace weft::link {

Result<void> Outlet::open(std::shared_ptr<Exit> exit, const fabric::Address& target) {
  const Result<fabric::Route> route = exit->port->addRoute(target);
  if (!route) return failure(route.error());
  close();
  exit_ = std::move(exit);
  route_ = *route;
  return {};
}

bool Outlet::send(Packet& packet, Time now) {
  if (!exit_ || !backoff_.due(now)) return false;
  const fabric::Posting posting = exit_->port->send(route_, packet.buffer(), packet);
  if (posting == fabric::Posting::Busy || posting == fabric::Posting::Failed) {
    backoff_.refused(now);
    if (!exit_->refusingSince) exit_->refusingSince = now;
    return false;
  }
  if (posting == fabric::Posting::Pending) ++packet.holders;
  backoff_.reset();
  exit_->hasTaken = true;
  exit_->refusingSince.reset();
  if (!connectedAt_) connectedAt_ = now;
  return true;
}

bool Outlet::sendProbe(Packet& packet, Time now) {
  if ((probe_ != nullptr && probe_->holders > 1) || !send(packet, now)) return false;
  if (probe_ != nullptr) probe_->release();
  probe_ = &packet;
  ++packet.holders;
  return true;
}

void Outlet::close() {
  if (probe_ != nullptr) std::exchange(probe_, nullptr)->release();
  if (exit_.use_count() > 1) exit_->port->removeRoute(route_);
  exit_.reset();
  connectedAt_.reset();
  backoff_.reset();
}

}  // namespace weft::link
