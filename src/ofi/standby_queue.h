// A completion queue that only standby NICs use. Neither a fault of theirs nor their idleness may cost the members.
#pragma once

#include <chrono>
#include <cstddef>
#include <memory>

#include "fabric/fabric.h"

namespace weft::ofi {

class StandbyQueue {
 public:
  // The result refuses posts from memory that could not be registered with `nic`. This object outlives it.
  std::unique_ptr<fabric::Endpoint> guard(std::unique_ptr<fabric::Endpoint> endpoint, size_t nic);

  [[nodiscard]] bool hasHadEndpoints() const { return hasHadEndpoints_; }
  // On tcp each poll is a system call. So a queue that has seen only heartbeats of late is left out of most polls.
  [[nodiscard]] bool isDue();
  void noteCompletions() { busyAt_ = polledAt_; }

 private:
  class Endpoint;

  bool hasHadEndpoints_ = false;
  bool takesWrites_ = false;  // the link layer then relies on each poll to find their immediate data
  std::chrono::steady_clock::time_point polledAt_;
  std::chrono::steady_clock::time_point busyAt_;
};

}  // namespace weft::ofi
