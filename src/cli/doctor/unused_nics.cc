#include "cli/doctor/unused_nics.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/text.h"
#include "topo/allowed.h"
#include "topo/selection.h"

namespace weft::cli {
namespace {

using Interfaces = std::vector<topo::NetInterface>;

std::string gbitText(uint64_t mbps) { return base::format("{:g} Gbit/s", static_cast<double>(mbps) / 1000); }

std::string addressText(const topo::InterfaceAddress& address) {
  return base::format("{}/{}", address.ip.text(), address.prefixBits);
}

uint32_t assumedSpeed(const topo::NetInterface& interface) {
  return interface.speedMbps != 0 ? interface.speedMbps : topo::kAssumedSpeedMbps;
}

class UnusedNics {
 public:
  UnusedNics(const Interfaces& interfaces, const topo::RdmaSysfs& sysfs, const ofi::Hints& hints, DoctorReport& report)
      : interfaces_(interfaces), sysfs_(sysfs), hints_(hints), allowed_(interfaces, hints.nics), report_(report) {
    for (const DoctorReport::Device& device : report.devices) {
      used_.insert(used_.end(), device.nics.begin(), device.nics.end());
      standbys_.insert(standbys_.end(), device.standbys.begin(), device.standbys.end());
    }
  }

  void list() {
    for (const std::string& name : sysfs_.nics()) addAdapter(name, sysfs_.isEfa(name) ? "efa" : "verbs");
    for (const std::string& name : sysfs_.slingshotNics()) addAdapter(name, "cxi");
    for (const topo::NetInterface& interface : interfaces_) {
      if (interface.loopback || isInUse(interface)) continue;
      const std::string address = interface.addresses.empty() ? "" : addressText(interface.addresses.front());
      add({interface.name, address, interface.pciAddress, interface.speedMbps, reasonFor(interface)});
    }
  }

  // Job scripts often name the management network in these, since NCCL's own transports use it only to start.
  void warnOfIdleNics() {
    if (!report_.overSockets || used_.empty() || !hints_.nics.nics.empty() || !hints_.nics.tcpIface.empty()) return;
    topo::NicHints without = hints_.nics;
    without.socketIfname.clear();
    without.commId = {};
    const uint32_t slowest = std::ranges::min(used_, {}, &DoctorReport::Nic::speedMbps).speedMbps;
    std::vector<std::string> idle;
    uint64_t idleMbps = 0;
    bool isFaster = false;
    std::string setting;
    const auto best = topo::chooseInterfaces(interfaces_, without);
    if (!best) return;
    for (const topo::ChosenInterface& chosen : *best) {
      const topo::NetInterface& interface = *std::ranges::find(interfaces_, chosen.name, &topo::NetInterface::name);
      if (chosen.standby || interface.loopback || !interface.carrier || isInUse(interface)) continue;
      const std::string excludedBy = allowed_.whatExcludes(interface);
      if (excludedBy.empty()) continue;
      setting = excludedBy;
      idle.push_back(chosen.name);
      idleMbps += chosen.speedMbps;
      isFaster |= chosen.speedMbps > slowest;
    }
    const auto add = [](uint64_t sum, const DoctorReport::Nic& nic) { return sum + nic.speedMbps; };
    const uint64_t usedMbps = std::accumulate(used_.begin(), used_.end(), uint64_t{0}, add);
    if (!isFaster && (!allowed_.areNamed() || idleMbps < usedMbps)) return;
    report_.warn(
        base::format("{} also chooses the NICs for Weft's data, which gets {} while {} with {} {} idle", setting,
                     gbitText(usedMbps), base::join(idle), gbitText(idleMbps), idle.size() > 1 ? "are" : "is"),
        base::format("name the NICs for data in WEFT_NICS, such as WEFT_NICS={}", base::join(idle, ",")));
  }

 private:
  // libfabric adds a suffix to the name of an EFA NIC.
  static bool hasName(const std::vector<DoctorReport::Nic>& nics, const std::string& name, bool isAdapter) {
    return std::ranges::any_of(nics, [&](const DoctorReport::Nic& nic) {
      return nic.name == name || (isAdapter && nic.name.starts_with(name + '-'));
    });
  }

  // An interface also counts if it belongs to an RDMA NIC in use, or lies below a bond, bridge or VLAN in use.
  [[nodiscard]] bool isInUse(const topo::NetInterface& interface) const {
    const auto carries = [&](const topo::NetInterface& upper) {
      const bool isBelow = upper.port == interface.name ||
                           (interface.isMember && upper.index == interface.master && upper.type != "bridge");
      return (upper.name == interface.name || (isBelow && interface.up && interface.carrier)) &&
             hasName(used_, upper.name, false);
    };
    if (report_.overSockets) return std::ranges::any_of(interfaces_, carries);
    return std::ranges::any_of(used_, [&](const DoctorReport::Nic& nic) {
      const auto isItsAddress = [&](const topo::InterfaceAddress& it) { return nic.address == addressText(it); };
      return (!nic.pciAddress.empty() && nic.pciAddress == interface.pciAddress) ||
             std::ranges::any_of(interface.addresses, isItsAddress);
    });
  }

  [[nodiscard]] std::string reasonFor(const topo::NetInterface& interface) const {
    if (!interface.up) return "is down";
    if (interface.isMember) {
      const auto master = std::ranges::find(interfaces_, interface.master, &topo::NetInterface::index);
      return base::format("is a port of {}", master != interfaces_.end() ? master->name : "another interface");
    }
    if (!report_.overSockets) return base::format("is not a NIC of provider {}", report_.provider);
    if (std::string setting = allowed_.whatExcludes(interface); !setting.empty()) return ruledOutBy(setting);
    if (!interface.carrier) return "has no carrier";
    if (interface.addresses.empty()) return "has no IP address";
    if (std::ranges::none_of(interface.addresses, [&](const auto& it) { return allowed_.admits(interface, it); })) {
      return base::format("has no address of the family that {} asks for",
                          hints_.nics.ipv4Only ? "OFI_NCCL_USE_IPV6_TCP" : "NCCL_SOCKET_FAMILY");
    }
    return rankOf(interface);
  }

  // With no NIC left, the error gives the value.
  [[nodiscard]] std::string ruledOutBy(const std::string& setting) const {
    return "is ruled out by " + base::printable(used_.empty() ? setting.substr(0, setting.find('=')) : setting);
  }

  // Why an interface that could be used comes behind others.
  [[nodiscard]] std::string rankOf(const topo::NetInterface& interface) const {
    for (const topo::NetInterface& other : interfaces_) {
      if (other.port == interface.port && hasName(used_, other.name, false))
        return "shares its port with " + other.name;
    }
    if (std::ranges::all_of(interface.addresses, [](const auto& it) { return it.ip.isLinkLocal(); })) {
      return "has only a link-local address";
    }
    if (used_.empty()) return "cannot be used, as the plugin does not start";
    constexpr std::array kByKind{"", "only holds an address of the host", "is virtual", "is a tunnel",
                                 "leads only to containers or guests"};
    if (interface.kind != base::NicKind::Physical) return kByKind.at(static_cast<size_t>(interface.kind));
    const auto faster = std::ranges::find_if(used_, [&](auto& nic) { return nic.speedMbps > assumedSpeed(interface); });
    if (faster != used_.end())
      return base::format("is slower than {} with {}", faster->name, gbitText(faster->speedMbps));
    return base::format("does not open, or comes after the {} NICs that a device takes", fabric::kMaxMembers);
  }

  void addAdapter(const std::string& name, const std::string& provider) {
    if (!report_.overSockets && hasName(used_, name, true)) return;
    const uint32_t speedMbps = sysfs_.speedMbps(name, sysfs_.firstActivePort(name));
    add({name, "", sysfs_.pciAddress(name), speedMbps, reasonFor(name, provider)});
  }

  [[nodiscard]] std::string reasonFor(const std::string& adapter, const std::string& provider) const {
    const topo::NicIdentity identity{adapter, {}, sysfs_.firstActivePort(adapter)};
    if (provider != "cxi" && std::ranges::count(sysfs_.activeNics(), adapter) == 0) return "has no active port";
    if (provider == "verbs" && hints_.ib.disable) return "is ruled out by NCCL_IB_DISABLE";
    if (provider == "verbs" && !topo::NicFilter(hints_.ib.hca).admits(identity)) {
      return ruledOutBy("NCCL_IB_HCA=" + hints_.ib.hca);
    }
    if (!topo::NicFilter(hints_.nics.nics).admits(identity)) {
      return ruledOutBy("WEFT_NICS=" + hints_.nics.nics);
    }
    if (provider != "cxi" && !sysfs_.hasDeviceFile(adapter)) return "has no file in /dev/infiniband";
    if (report_.provider.starts_with(provider)) {
      return base::format("is not listed by provider {}, does not open, or is slower than those in use", provider);
    }
    if (report_.libfabric) {
      const auto& entries = report_.libfabric->entries;
      const auto entry = std::ranges::find(entries, provider, &ofi::ProviderReport::Entry::provider);
      if (entry != entries.end()) return base::format("needs provider {}, which {}", provider, entry->reason);
    }
    return "needs provider " + provider;
  }

  void add(DoctorReport::Nic nic) {
    if (hasName(standbys_, nic.name, nic.address.empty())) nic.remark += ", and serves only as a standby";
    report_.unusedNics.push_back(std::move(nic));
  }

  const Interfaces& interfaces_;
  const topo::RdmaSysfs& sysfs_;
  const ofi::Hints& hints_;
  topo::AllowedAddresses allowed_;
  DoctorReport& report_;
  std::vector<DoctorReport::Nic> used_;
  std::vector<DoctorReport::Nic> standbys_;
};

}  // namespace

void examineUnusedNics(const Interfaces& interfaces, const topo::RdmaSysfs& sysfs, const ofi::Hints& hints,
                       DoctorReport& report) {
  UnusedNics unused(interfaces, sysfs, hints, report);
  unused.list();
  unused.warnOfIdleNics();
}

}  // namespace weft::cli
