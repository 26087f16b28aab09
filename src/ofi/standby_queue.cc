#include "ofi/standby_queue.h"

#include "ofi/forwarding_endpoint.h"
#include "ofi/region.h"

namespace weft::ofi {

class StandbyQueue::Endpoint final : public ForwardingEndpoint {
 public:
  Endpoint(std::unique_ptr<fabric::Endpoint> inner, StandbyQueue& queue, size_t nic)
      : ForwardingEndpoint(std::move(inner)), queue_(queue), nic_(nic) {}

  Result<void> enableWrites() override {
    queue_.takesWrites_ = true;
    return ForwardingEndpoint::enableWrites();
  }

 private:
  [[nodiscard]] bool mayPost(const Buffer& local) const override {
    const auto* region = dynamic_cast<const Region*>(local.region);
    return region == nullptr || !region->lacks(nic_);
  }

  StandbyQueue& queue_;
  size_t nic_;
};

std::unique_ptr<fabric::Endpoint> StandbyQueue::guard(std::unique_ptr<fabric::Endpoint> endpoint, size_t nic) {
  hasHadEndpoints_ = true;
  return std::make_unique<Endpoint>(std::move(endpoint), *this, nic);
}

bool StandbyQueue::isDue() {
  constexpr auto kBusyFor = std::chrono::microseconds(500);
  constexpr auto kIdleInterval = std::chrono::microseconds(50);
  if (takesWrites_) return true;
  const auto now = std::chrono::steady_clock::now();
  if (now - busyAt_ > kBusyFor && now - polledAt_ < kIdleInterval) return false;
  polledAt_ = now;
  return true;
}

}  // namespace weft::ofi
