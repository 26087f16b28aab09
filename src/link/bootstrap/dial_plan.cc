#include "link/bootstrap/dial_plan.h"

#include <algorithm>
#include <iterator>

namespace weft::link {
namespace {

bool isInSubnetOf(const fabric::Nic& nic, const base::IpAddress& target) {
  return nic.ip.sharesPrefix(target, nic.prefixBits);
}

}  // namespace

DialPlan::Likelihood DialPlan::likelihoodOf(const base::IpAddress& target) const {
  if (std::ranges::find(own_, target, &fabric::Nic::ip) != own_.end()) return Likelihood::Ours;
  if (target.isLinkLocal()) return Likelihood::LinkLocal;
  const bool isNear = std::ranges::any_of(own_, [&](const fabric::Nic& nic) { return isInSubnetOf(nic, target); });
  return isNear ? Likelihood::InOurSubnet : Likelihood::Routed;
}

std::vector<base::IpAddress> DialPlan::likelyAddresses() const {
  Likelihood best = Likelihood::Ours;
  for (const base::IpAddress& target : targets_) best = std::min(best, likelihoodOf(target));
  std::vector<base::IpAddress> likely;
  std::ranges::copy_if(targets_, std::back_inserter(likely), [&](auto& it) { return likelihoodOf(it) == best; });
  return likely;
}

// The interfaces in the target's subnet, or else those that have routes.
std::vector<size_t> DialPlan::sourcesFor(const base::IpAddress& target) const {
  std::vector<size_t> near;
  std::vector<size_t> routed;
  for (size_t from = 0; from < own_.size(); ++from) {
    const fabric::Nic& nic = own_[from];
    if (isInSubnetOf(nic, target)) near.push_back(from);
    const bool isGlobal =
        !nic.ip.isLinkLocal() && !nic.ip.isLoopback() && !target.isLinkLocal() && !target.isLoopback();
    if (nic.routed && isGlobal && nic.ip.family == target.family) routed.push_back(from);
  }
  return near.empty() ? routed : near;
}

Dial DialPlan::likeliest() const {
  const base::IpAddress target = likelyAddresses().front();
  const auto near = std::ranges::find_if(own_, [&](const fabric::Nic& nic) { return isInSubnetOf(nic, target); });
  if (near == own_.end()) return {std::nullopt, target};
  return {static_cast<size_t>(near - own_.begin()), target};
}

// From each interface, since the kernel's own choice may be the dead one; and with the kernel's choice, since the
// way to the peer may lead through none of ours. A link-local address may be on any link, and the kernel cannot choose.
std::vector<Dial> DialPlan::all(size_t turn) const {
  constexpr size_t kLinksAtOnce = 4;
  std::vector<Dial> dials;
  for (size_t index = 0; index < targets_.size(); ++index) {
    const base::IpAddress& target = targets_[index];
    const std::vector<size_t> sources = sourcesFor(target);
    const size_t share = (sources.size() + targets_.size() - 1) / targets_.size();
    const size_t count = target.isLinkLocal() ? std::min(sources.size(), kLinksAtOnce) : share;
    const size_t first = target.isLinkLocal() ? index + turn * count : index * count + turn;
    for (size_t i = 0; i < count; ++i) dials.push_back({sources[(first + i) % sources.size()], target});
    if (!target.isLinkLocal() || sources.empty()) dials.push_back({std::nullopt, target});
  }
  return dials;
}

}  // namespace weft::link
