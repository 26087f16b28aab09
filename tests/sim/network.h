#pragma once

#include <cstddef>
#include <deque>
#include <vector>

#include "sim/scenario.h"
#include "sim/world.h"

namespace weft::sim {

// A NIC and its cable.
struct Link {
  size_t host = 0;
  size_t index = 0;
  NicPlan plan;
  fabric::Nic nic;
  // Counts, since faults overlap.
  int outboundCuts = 0;
  int inboundCuts = 0;
  int loudCuts = 0;
  int carrierLosses = 0;  // the loud cuts that the host knows of
  std::vector<Fault> grayFaults;
  Time sendingUntil{};
  Time receivingUntil{};
  size_t bulkBytesLanded = 0;

  [[nodiscard]] bool healthy() const { return outboundCuts == 0 && inboundCuts == 0; }
  [[nodiscard]] bool sound() const { return healthy() && grayFaults.empty(); }
};

// Which NIC reaches which, how fast, and whether it does just now.
class Network {
 public:
  Network(World& world, const Scenario& scenario);

  [[nodiscard]] const std::vector<Link*>& fabricLinks(size_t host) const { return fabricLinks_[host]; }
  [[nodiscard]] const std::vector<Link*>& bootstrapLinks(size_t host) const { return bootstrapLinks_[host]; }
  Link* find(const base::IpAddress& ip);

  [[nodiscard]] bool reaches(const Link& from, const Link& to) const;
  [[nodiscard]] bool passes(const Link& from, const Link& to) const;
  // Whether two hosts have a working rail however they paired their NICs, and whether all their rails work.
  [[nodiscard]] bool someRailWorks(size_t host, size_t other) const { return someRailIs(&Link::healthy, host, other); }
  [[nodiscard]] bool allRailsWork(size_t host, size_t other) const;
  // The same as someRailWorks, where a gray fault counts too.
  [[nodiscard]] bool someRailIsSound(size_t host, size_t other) const { return someRailIs(&Link::sound, host, other); }
  // A gray fault of this kind that a transfer of this size meets on its way, or null.
  static const Fault* faultOn(const Link& from, const Link& to, Fault::Kind kind, size_t bytes);

  static Time latency(const Link& from, const Link& to) { return from.plan.delay + to.plan.delay; }
  static Time timeToSend(const Link& from, const Link& to, size_t bytes);
  // Books both cables, and returns how long the bytes must queue.
  Time reserve(Link& from, Link& to, size_t bytes);

  // Runs `action` once, after the next change to any link.
  void onChange(Action action) { waiting_.push_back(std::move(action)); }
  void announceChange();

 private:
  using LinkTest = bool (Link::*)() const;

  Link& addLink(size_t host, size_t index, const NicPlan& plan, Layout layout);
  [[nodiscard]] bool hasPlanes() const { return layout_ == Layout::SubnetPerRail || layout_ == Layout::RoutedPlanes; }
  [[nodiscard]] size_t countLinks(LinkTest good, size_t host) const;
  [[nodiscard]] bool allLinksAre(LinkTest good, size_t host) const {
    return countLinks(good, host) == fabricLinks_[host].size();
  }
  [[nodiscard]] bool someRailIs(LinkTest good, size_t host, size_t other) const;

  World& world_;
  Layout layout_;
  std::deque<Link> links_;
  std::vector<std::vector<Link*>> fabricLinks_;
  std::vector<std::vector<Link*>> bootstrapLinks_;
  std::vector<Action> waiting_;
};

}  // namespace weft::sim
