#include "topo/kinds.h"

#include <algorithm>
#include <initializer_list>
#include <string_view>

namespace weft::topo {
namespace {

using base::NicKind;

constexpr uint32_t kEthernetMtu = 1500;
constexpr int kDeepestStack = 8;  // the kernel's own limit

bool hasType(const NetInterface& interface, std::initializer_list<std::string_view> types) {
  return std::find(types.begin(), types.end(), interface.type) != types.end();
}

bool isHardware(const NetInterface& interface) {
  return !interface.loopback && !interface.pointToPoint && hasType(interface, {"", "ipoib", "dsa"});
}

class Classifier {
 public:
  struct Class {
    NicKind kind;
    const NetInterface* port;
  };

  explicit Classifier(const std::vector<NetInterface>& interfaces)
      : interfaces_(interfaces), hasHardware_(std::any_of(interfaces.begin(), interfaces.end(), [](auto& it) {
          return isHardware(it) && it.up && it.carrier;
        })) {}

  [[nodiscard]] const NetInterface* find(unsigned index) const {
    const auto found = std::ranges::find(interfaces_, index, &NetInterface::index);
    return index != 0 && found != interfaces_.end() ? &*found : nullptr;
  }

  // In a container or a sandbox that has no hardware, a veth or a tap is the NIC. Beside hardware, a veth leads to a
  // container or into an overlay, and a tap to a VPN or a virtual machine.
  [[nodiscard]] Class classOf(const NetInterface& interface, int depth = 0) const {
    const auto own = [&](NicKind kind) { return Class{kind, &interface}; };
    if (interface.loopback || hasType(interface, {"dummy", "vrf"})) return own(NicKind::HostAddress);
    if (interface.pointToPoint || depth > kDeepestStack) return own(NicKind::Tunnel);
    if (hasType(interface, {"vlan", "macvlan", "macvtap", "ipvlan", "ipvtap", "macsec", "ipoib"})) {
      return classOfStacked(interface, depth);
    }
    if (isHardware(interface) || hasType(interface, {"bond", "team"})) return own(NicKind::Physical);
    if (interface.type == "openvswitch") return own(fillsAnUplink(interface) ? NicKind::Physical : NicKind::Virtual);
    if (hasType(interface, {"veth", "netkit"}))
      return own(isVethUplink(interface) ? NicKind::Physical : NicKind::Virtual);
    if (interface.type == "bridge") return classOfBridge(interface, depth);
    const bool isUplinkTap = interface.type == "tun" && !hasHardware_ && interface.mtu >= kEthernetMtu;
    return own(isUplinkTap ? NicKind::Physical : NicKind::Tunnel);
  }

 private:
  // The kernel does not tell which of Open vSwitch's bridges an internal port is on. But one that leads into an overlay
  // has a smaller MTU than the NICs that Open vSwitch has taken, to leave room for the tunnel's headers.
  [[nodiscard]] bool fillsAnUplink(const NetInterface& internalPort) const {
    return std::ranges::any_of(interfaces_, [&](const NetInterface& other) {
      const NetInterface* master = find(other.master);
      const bool isNic = isHardware(other) || hasType(other, {"bond", "team", "vlan"});
      return master != nullptr && master->type == "openvswitch" && isNic && other.mtu <= internalPort.mtu;
    });
  }

  // One that ends in this namespace ranks below those that leave it.
  [[nodiscard]] bool isVethUplink(const NetInterface& veth) const {
    const auto leadsOut = [](const NetInterface& it) {
      return it.type == "veth" && it.lowerNamespace && !it.addresses.empty();
    };
    return !hasHardware_ && (veth.lowerNamespace || std::ranges::none_of(interfaces_, leadsOut));
  }

  [[nodiscard]] Class classOfStacked(const NetInterface& interface, int depth) const {
    if (!interface.lowerNamespace) {
      const NetInterface* lower = find(interface.lower);
      return lower != nullptr && lower != &interface ? classOf(*lower, depth + 1)
                                                     : Class{NicKind::Physical, &interface};
    }
    // The parent is out of sight, so the first of its children stands for it.
    return {NicKind::Physical, &*std::ranges::find_if(interfaces_, [&](const NetInterface& other) {
              return other.lower == interface.lower && other.lowerNamespace == interface.lowerNamespace;
            })};
  }

  // A bridge is as good as its best port. One that has only containers on it leads to no other host.
  [[nodiscard]] Class classOfBridge(const NetInterface& bridge, int depth) const {
    Class best{NicKind::LastResort, &bridge};
    for (const NetInterface& member : interfaces_) {
      if (member.master != bridge.index || member.master == 0) continue;
      Class uplink = classOf(member, depth + 1);
      if (hasType(member, {"veth", "netkit"})) {
        uplink = {!hasHardware_ && member.lowerNamespace ? NicKind::Virtual : NicKind::LastResort, &bridge};
      }
      const bool isGuest = (member.type == "tun" && hasHardware_) || uplink.kind == NicKind::HostAddress;
      if (!isGuest && uplink.kind < best.kind) best = uplink;
    }
    return best;
  }

  const std::vector<NetInterface>& interfaces_;
  bool hasHardware_;
};

}  // namespace

void classify(std::vector<NetInterface>& interfaces) {
  const Classifier classifier(interfaces);
  for (NetInterface& interface : interfaces) {
    const auto [kind, port] = classifier.classOf(interface);
    interface.kind = kind;
    interface.port = port->name;
    if (interface.type == "bridge") interface.speedMbps = port->speedMbps;
    const NetInterface* master = classifier.find(interface.master);
    if (master != nullptr) interface.isMember = master->type != "vrf";
  }
}

}  // namespace weft::topo
