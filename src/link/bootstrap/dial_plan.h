// From which interface to which of a peer's addresses the bootstrap connection is tried. Before the handshake, the
// addresses are all that is known of the peer.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "base/ip_address.h"
#include "fabric/fabric.h"

namespace weft::link {

struct Dial {
  std::optional<size_t> from;  // without it the kernel chooses
  base::IpAddress to;
};

class DialPlan {
 public:
  // `targets` is not empty, and has the best first. Both outlive this object.
  DialPlan(std::span<const fabric::Nic> own, std::span<const base::IpAddress> targets) : own_(own), targets_(targets) {}

  [[nodiscard]] Dial likeliest() const;
  // Reaches for every address, and from every interface. Successive turns pair them differently.
  [[nodiscard]] std::vector<Dial> all(size_t turn) const;
  // Those in our subnets, or failing that all that do not lead back to this host. Never empty.
  [[nodiscard]] std::vector<base::IpAddress> likelyAddresses() const;

 private:
  enum class Likelihood : uint8_t { InOurSubnet, Routed, LinkLocal, Ours };

  [[nodiscard]] Likelihood likelihoodOf(const base::IpAddress& target) const;
  [[nodiscard]] std::vector<size_t> sourcesFor(const base::IpAddress& target) const;

  std::span<const fabric::Nic> own_;
  std::span<const base::IpAddress> targets_;
};

}  // namespace weft::link
