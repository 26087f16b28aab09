#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "sim/caller.h"

namespace weft::sim {

// One run: the flows under their faults, of which some heal and some last. Everything must end, and leave nothing
// behind.
class Simulation {
 public:
  explicit Simulation(Scenario scenario, bool tracing = false);
  Simulation(const Simulation&) = delete;
  Simulation& operator=(const Simulation&) = delete;
  ~Simulation();

  // Returns the first check that failed, or nothing.
  const std::string& run();

  Cluster& cluster() { return cluster_; }
  [[nodiscard]] const Flow& flow(size_t index) const { return flows_[index]; }
  [[nodiscard]] const Caller& sender(size_t flow) const { return *callers_[2 * flow]; }
  [[nodiscard]] const Caller& receiver(size_t flow) const { return *callers_[2 * flow + 1]; }

 private:
  void onPacket(std::span<const std::byte> packet);
  void quitAllOn(size_t host);
  void awaitCallers();
  Time lastDelivery(size_t from, size_t to);
  void watchStrandedHost(size_t host);
  void awaitIdle();
  void checkRegistrations(Host& host);
  void checkWarnings(const Host& host);

  Scenario scenario_;
  Cluster cluster_;
  World& world_ = cluster_.world;
  FaultInjector faultInjector_;
  std::deque<Flow> flows_;
  std::vector<std::unique_ptr<Caller>> callers_;
  std::map<std::pair<size_t, size_t>, Time> deliveredAt_;  // from host to host; only with a stranded one
};

}  // namespace weft::sim
