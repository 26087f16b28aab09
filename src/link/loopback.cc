#include "link/loopback.h"

#include <utility>

#include "base/try.h"

namespace weft::link {

Result<void> Loopback::open(ProgressEngine& engine, size_t nic) {
  Endpoints& endpoints = engine.device_.endpoints;
  std::shared_ptr<LaneEndpoint> target = WEFT_TRY(endpoints.forLane(Direction::Inbound, nic, 0));
  std::unique_ptr<fabric::Endpoint> origin = WEFT_TRY(endpoints.openInControlDomain(nic, fabric::EndpointUse::Sending));
  targetAddr_ = WEFT_TRY(origin->insertAddress(target->get().address()));
  originAddr_ = WEFT_TRY(target->get().insertAddress(origin->address()));
  target->get().markKnownTo(originAddr_);
  target_ = std::move(target);
  target_->addUser(*this);
  origin_ = std::move(origin);
  return {};
}

void Loopback::close(bool fence) {
  origin_.reset();
  unlink();
  const std::shared_ptr<LaneEndpoint> target = std::move(target_);
  if (target->isOpen()) target->get().removeAddress(originAddr_);
  if (fence) target->close();
}

}  // namespace weft::link
