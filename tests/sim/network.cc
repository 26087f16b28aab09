#include "sim/network.h"

#include <algorithm>
#include <functional>

namespace weft::sim {
namespace {

base::IpAddress addressOf(const Link& link, Layout layout) {
  const auto ip = [](size_t second, size_t third, size_t fourth) {
    return base::IpAddress{
        base::IpAddress::Family::V4,
        {10, static_cast<uint8_t>(second), static_cast<uint8_t>(third), static_cast<uint8_t>(fourth)}};
  };
  switch (layout) {
    case Layout::OneSubnet:
      return ip(0, 0, 16 * link.host + link.index + 1);
    case Layout::SubnetPerRail:
      return ip(0, link.plan.plane, link.host + 1);
    case Layout::RoutedPlanes:
      return ip(link.host, link.index, 1);
    case Layout::NoIp:
      break;
  }
  return {};
}

}  // namespace

Network::Network(World& world, const Scenario& scenario) : world_(world), layout_(scenario.layout) {
  for (size_t host = 0; host < scenario.hosts.size(); ++host) {
    std::vector<Link*>& links = fabricLinks_.emplace_back();
    for (const NicPlan& plan : scenario.hosts[host].nics) links.push_back(&addLink(host, links.size(), plan, layout_));
    bootstrapLinks_.push_back(layout_ == Layout::NoIp ? std::vector{&addLink(host, links.size(), {}, Layout::OneSubnet)}
                                                      : links);
  }
}

Link& Network::addLink(size_t host, size_t index, const NicPlan& plan, Layout layout) {
  Link& link = links_.emplace_back();
  link.host = host;
  link.index = index;
  link.plan = plan;
  link.nic = {base::format("nic{}", index), addressOf(link, layout), 24, plan.reportedMbps};
  return link;
}

Link* Network::find(const base::IpAddress& ip) {
  if (ip.family == base::IpAddress::Family::None) return nullptr;
  const auto found = std::find_if(links_.begin(), links_.end(), [&](const Link& link) { return link.nic.ip == ip; });
  return found == links_.end() ? nullptr : &*found;
}

bool Network::reaches(const Link& from, const Link& to) const {
  return !hasPlanes() || from.plan.plane == to.plan.plane;
}

bool Network::passes(const Link& from, const Link& to) const {
  return reaches(from, to) && from.outboundCuts == 0 && to.inboundCuts == 0;
}

size_t Network::countLinks(LinkTest good, size_t host) const {
  return static_cast<size_t>(std::count_if(fabricLinks_[host].begin(), fabricLinks_[host].end(), std::mem_fn(good)));
}

bool Network::someRailIs(LinkTest good, size_t host, size_t other) const {
  if (!hasPlanes()) {
    return countLinks(good, host) > 0 && countLinks(good, other) > 0 &&
           (host == other || allLinksAre(good, host) || allLinksAre(good, other));
  }
  for (const Link* near : fabricLinks_[host]) {
    for (const Link* far : fabricLinks_[other]) {
      if (reaches(*near, *far) && (near->*good)() && (far->*good)()) return true;
    }
  }
  return false;
}

bool Network::allRailsWork(size_t host, size_t other) const {
  return allLinksAre(&Link::healthy, host) && allLinksAre(&Link::healthy, other);
}

const Fault* Network::faultOn(const Link& from, const Link& to, Fault::Kind kind, size_t bytes) {
  for (const auto& [link, spared] :
       {std::pair(&from, Fault::Direction::Inbound), std::pair(&to, Fault::Direction::Outbound)}) {
    for (const Fault& fault : link->grayFaults) {
      if (fault.kind == kind && fault.direction != spared && bytes > fault.aboveBytes) return &fault;
    }
  }
  return nullptr;
}

Time Network::timeToSend(const Link& from, const Link& to, size_t bytes) {
  return Time(bytes * 8'000 / std::min(from.plan.trueMbps, to.plan.trueMbps));
}

Time Network::reserve(Link& from, Link& to, size_t bytes) {
  const Time start = std::max({world_.now(), from.sendingUntil, to.receivingUntil});
  from.sendingUntil = std::max(world_.now(), from.sendingUntil) + timeToSend(from, from, bytes);
  to.receivingUntil = std::max(world_.now(), to.receivingUntil) + timeToSend(to, to, bytes);
  return start - world_.now();
}

void Network::announceChange() {
  for (const Action& action : std::exchange(waiting_, {})) action();
}

}  // namespace weft::sim
