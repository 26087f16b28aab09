#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"

namespace weft::sim {

// The endpoints and registrations that a host's domains have refused. Each refusal has a message of its own, so a
// warning that quotes one shows which refusal an error came from.
class RefusalLog {
 public:
  explicit RefusalLog(size_t host) : host_(host) {}

  // Returns the message. A refusal of the caller's own memory can fail only the call that registers it.
  const std::string& add(std::string_view what, bool ofCallersMemory) {
    const std::string message = base::format("the simulator refused {} (h{}, number {})", what, host_, count());
    return refusals_.emplace_back(Refusal{message, ofCallersMemory, std::nullopt}).message;
  }

  // Whether `warning` quotes a refusal that can have failed a request to or from `peer`. One refusal hits one peer.
  bool blame(const std::string& warning, size_t peer) {
    for (Refusal& refusal : refusals_) {
      if (refusal.ofCallersMemory || warning.find(refusal.message) == std::string::npos) continue;
      if (!refusal.peer) refusal.peer = peer;
      return refusal.peer == peer;
    }
    return false;
  }

  [[nodiscard]] size_t count() const { return refusals_.size(); }
  [[nodiscard]] const std::string& latest() const { return refusals_.back().message; }
  // Whether the transport was refused anything for its own use, which no warning has blamed on another peer.
  [[nodiscard]] bool mayHaveHit(size_t peer) const {
    return std::any_of(refusals_.begin(), refusals_.end(), [&](const Refusal& refusal) {
      return !refusal.ofCallersMemory && refusal.peer.value_or(peer) == peer;
    });
  }

 private:
  struct Refusal {
    std::string message;
    bool ofCallersMemory;
    std::optional<size_t> peer;
  };

  size_t host_;
  std::vector<Refusal> refusals_;
};

}  // namespace weft::sim
