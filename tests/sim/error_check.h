#pragma once

#include <span>
#include <string>
#include <vector>

#include "sim/flow.h"

namespace weft::sim {

// Checks the errors at one end of a flow. Each must have a warning of its own, and an excuse: something in the scenario
// that touched this very request, and that the status and the warning both fit.
class ErrorCheck {
 public:
  enum class Call : uint8_t { Listen, Connect, Accept, Send, Receive, Flush };

  struct FailedCall {
    Call call;
    Status status;
    std::span<const Message> messages;  // of the request, if there is one
  };

  ErrorCheck(Cluster& cluster, FaultInjector& faultInjector, const Flow& flow, const CallerPlan& plan);

  // Must directly follow the Host::call that returned the error.
  void check(const FailedCall& failed);
  [[nodiscard]] bool refusalMayHaveFailedPeer() const {
    return host_.refusalLog().mayHaveHit(peer_.index()) || peer_.refusalLog().mayHaveHit(host_.index());
  }

 private:
  bool excusedInThisFlow(const FailedCall& failed, const std::string& warning);
  bool excusedForThisPeer(const FailedCall& failed, const std::string& warning);
  bool excusedForThisHost(const FailedCall& failed, const std::string& warning);
  [[nodiscard]] bool otherEndLeft(const FailedCall& failed) const;
  bool receiveMayFail(std::span<const Message> group);
  bool gpuMayBeUnreachable();
  [[nodiscard]] bool blamesPeer(const FailedCall& failed, const std::string& warning) const;

  Cluster& cluster_;
  FaultInjector& faultInjector_;
  const Flow& flow_;
  Host& host_;
  Host& peer_;
  std::vector<std::string> warnings_;  // of this end's earlier errors
};

}  // namespace weft::sim
