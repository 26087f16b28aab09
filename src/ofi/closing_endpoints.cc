#include "ofi/closing_endpoints.h"

#include <algorithm>
#include <utility>

namespace weft::ofi {

ClosingEndpoints::~ClosingEndpoints() {
  for (const auto& endpoint : closing_) endpoint->finish();
}

void ClosingEndpoints::add(std::unique_ptr<ClosingEndpoint> endpoint) {
  if (!endpoint->isReady()) closing_.push_back(std::move(endpoint));
}

void ClosingEndpoints::closeThoseReady() {
  closing_.remove_if([](const auto& endpoint) { return endpoint->isReady(); });
}

bool ClosingEndpoints::holds(std::span<const std::byte> bytes) const {
  return std::ranges::any_of(closing_, [&](const auto& endpoint) { return endpoint->holds(bytes); });
}

void ClosingEndpoints::release(std::span<const std::byte> bytes) noexcept {
  closing_.remove_if([&](const auto& endpoint) {
    if (!endpoint->holds(bytes)) return false;
    endpoint->finish();
    return true;
  });
}

}  // namespace weft::ofi
