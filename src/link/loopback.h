// A connection from one of this device's NICs to itself, for RMA on this process's own memory.
//
// It starts from an endpoint that nothing else uses, so closing that stops a read and disturbs nobody. It leads to the
// NIC's inbound lane endpoint, since some providers expose memory through that one only. Only closing that one stops a
// write.
#pragma once

#include <cstddef>
#include <memory>

#include "link/progress_engine.h"

namespace weft::link {

// Derive from it: onEndpointClosed says that a fence has closed the inbound endpoint, and must call `close`.
class Loopback : protected EndpointUser {
 public:
  Result<void> open(ProgressEngine& engine, size_t nic);
  // With `fence` no write lands any more. A read may, for as long as ProgressEngine::holds its buffer.
  void close(bool fence);
  [[nodiscard]] bool isQuickToFence() const { return target_->isQuickToClose(); }

  [[nodiscard]] bool isOpen() const { return origin_ != nullptr; }
  [[nodiscard]] fabric::Endpoint& origin() const { return *origin_; }
  [[nodiscard]] fabric::PeerAddr target() const { return targetAddr_; }

 private:
  std::shared_ptr<LaneEndpoint> target_;
  std::unique_ptr<fabric::Endpoint> origin_;
  fabric::PeerAddr targetAddr_ = 0;
  fabric::PeerAddr originAddr_ = 0;  // some providers answer only addresses that they know
};

}  // namespace weft::link
