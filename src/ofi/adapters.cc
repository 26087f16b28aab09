#include "ofi/adapters.h"

#include <algorithm>
#include <tuple>

#include "base/socket_address.h"
#include "base/text.h"
#include "base/try.h"
#include "ofi/unused_nics.h"
#include "ofi/verbs_nics.h"

namespace weft::ofi {
namespace {

bool usesIp(const fi_info& info) {
  return info.addr_format == FI_SOCKADDR || info.addr_format == FI_SOCKADDR_IN || info.addr_format == FI_SOCKADDR_IN6;
}

void findOwner(NicInfo& nicInfo, const std::vector<topo::NetInterface>& interfaces) {
  for (const topo::NetInterface& interface : interfaces) {
    for (const topo::InterfaceAddress& address : interface.addresses) {
      if (address.ip != nicInfo.nic.ip) continue;
      nicInfo.nic.prefixBits = address.prefixBits;
      nicInfo.scope = interface.index;
    }
  }
}

NicInfo describeAdapter(Info info, const std::vector<topo::NetInterface>& interfaces) {
  NicInfo nicInfo;
  nicInfo.nic.name = info->domain_attr->name != nullptr ? info->domain_attr->name : info->fabric_attr->prov_name;
  if (const fid_nic* adapter = info->nic) {
    if (adapter->device_attr != nullptr && adapter->device_attr->name != nullptr) {
      nicInfo.nic.name = adapter->device_attr->name;
    }
    if (const fi_link_attr* link = adapter->link_attr) {
      nicInfo.nic.speedMbps = static_cast<uint32_t>(link->speed / 1'000'000);
      const std::string_view type = link->network_type != nullptr ? link->network_type : "";
      if (type == "InfiniBand") nicInfo.linkLayer = topo::LinkLayer::InfiniBand;
      if (type == "Ethernet") nicInfo.linkLayer = topo::LinkLayer::Ethernet;
    }
    if (adapter->bus_attr != nullptr && adapter->bus_attr->bus_type == FI_BUS_PCI) {
      const fi_pci_attr& pci = adapter->bus_attr->attr.pci;
      nicInfo.pciAddress =
          base::format("{:04x}:{:02x}:{:02x}.{:x}", pci.domain_id, pci.bus_id, pci.device_id, pci.function_id);
    }
  }
  const auto source = base::SocketAddress::read(info->src_addr, info->src_addrlen);
  if (source && usesIp(*info)) {
    nicInfo.nic.ip = source->ip();
    findOwner(nicInfo, interfaces);
  }
  nicInfo.info = std::move(info);
  return nicInfo;
}

topo::NicIdentity identifyAdapter(const NicInfo& nicInfo, const std::vector<topo::NetInterface>& interfaces,
                                  const topo::RdmaSysfs& sysfs) {
  topo::NicIdentity identity{nicInfo.nic.name, nicInfo.nic.ip};
  const auto owner = std::ranges::find(interfaces, nicInfo.scope, &topo::NetInterface::index);
  if (nicInfo.scope != 0 && owner != interfaces.end()) identity.interface = owner->name;
  identity.port = sysfs.portOf(identity.name, identity.interface);
  return identity;
}

// verbs gives no PCI address before libfabric 2.3.1. Before 2.0, neither it nor efa knows lanes above 25 Gbit/s.
void completeFromSysfs(NicInfo& nicInfo, unsigned port, const topo::RdmaSysfs& sysfs) {
  fabric::Nic& nic = nicInfo.nic;
  nicInfo.port = port != 0 ? port : std::max(sysfs.firstActivePort(nic.name), 1U);
  if (nicInfo.pciAddress.empty()) nicInfo.pciAddress = sysfs.pciAddress(nic.name);
  nic.speedMbps = std::max(nic.speedMbps, sysfs.speedMbps(nic.name, nicInfo.port));
  if (nic.speedMbps == 0) nic.speedMbps = topo::kAssumedSpeedMbps;
}

struct Adapter {
  NicInfo nicInfo;
  topo::NicIdentity identity;
};

class AdapterLists {
 public:
  AdapterLists(std::vector<Adapter>& adapters, std::vector<std::string>& warnings)
      : adapters_(adapters), warnings_(warnings) {
    for (const Adapter& adapter : adapters) {
      known_.push_back(adapter.identity);
      if (std::ranges::count(names_, adapter.identity.name) == 0) names_.push_back(adapter.identity.name);
    }
  }

  // Of all adapters, before any list was applied.
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }

  // An entry that matches one of `others` is meant for another provider, and gets no warning.
  Result<void> apply(std::string_view variable, const std::string& list, std::vector<topo::NicIdentity> others) {
    const topo::NicFilter filter(list);
    std::erase_if(adapters_, [&](const Adapter& adapter) { return !filter.admits(adapter.identity); });
    if (adapters_.empty())
      return fail(Status::InvalidUsage, "has only {}, which {} rules out", base::join(names_), variable);
    others.insert(others.end(), known_.begin(), known_.end());
    std::vector<std::string> entries;
    for (const auto& entry : filter.unmatched(others)) entries.push_back(entry.text);
    if (entries.empty()) return {};
    warnings_.push_back(base::format("in {}={}, nothing matches {}; this host has {}. Check the spelling", variable,
                                     list, base::join(entries, " or "), base::join(names_)));
    return {};
  }

 private:
  std::vector<Adapter>& adapters_;
  std::vector<std::string>& warnings_;
  std::vector<topo::NicIdentity> known_;
  std::vector<std::string> names_;
};

// A port that is excluded by one of its addresses must not come back by another, so they all go by that one.
void spreadExclusions(std::vector<Adapter>& adapters, const topo::NicFilter& filter) {
  for (const Adapter& excluded : adapters) {
    if (filter.isAllowList() || filter.admits(excluded.identity)) continue;
    for (Adapter& other : adapters) {
      if (other.identity.name == excluded.identity.name && other.identity.port == excluded.identity.port) {
        other.identity = excluded.identity;
      }
    }
  }
}

void keepBestAddress(NicInfo nicInfo, std::vector<NicInfo>& nics) {
  using Family = base::IpAddress::Family;
  const auto drawbacks = [](const base::IpAddress& ip) {
    return std::tuple(ip.family == Family::None, ip.isLinkLocal(), ip.family != Family::V4);
  };
  const auto twin = std::find_if(nics.begin(), nics.end(), [&](auto& it) { return it.nic.name == nicInfo.nic.name; });
  if (twin == nics.end()) {
    nics.push_back(std::move(nicInfo));
  } else if (drawbacks(nicInfo.nic.ip) < drawbacks(twin->nic.ip)) {
    *twin = std::move(nicInfo);
  }
}

}  // namespace

OrRejection<void> chooseAdapters(std::vector<Info> entries, const Hints& hints,
                                 const std::vector<topo::NetInterface>& interfaces, const topo::RdmaSysfs& sysfs,
                                 ProviderInfo& provider) {
  const bool isVerbs = coreOf(entries.front()->fabric_attr->prov_name) == "verbs";
  std::vector<Adapter> adapters;
  for (Info& entry : entries) {
    if (entry->addr_format == FI_ADDR_STR) return fail(Status::SystemError, "has addresses too long to pass to a peer");
    if (isVerbs && entry->src_addr == nullptr) continue;  // it finds no address for a NIC with a hyphen in its name
    NicInfo nicInfo = describeAdapter(std::move(entry), interfaces);
    topo::NicIdentity identity = identifyAdapter(nicInfo, interfaces, sysfs);
    completeFromSysfs(nicInfo, identity.port, sysfs);
    adapters.push_back({std::move(nicInfo), std::move(identity)});
  }
  if (adapters.empty()) return fail(Status::SystemError, "finds no address on any NIC");
  const topo::NicFilter named(hints.nics.nics);
  spreadExclusions(adapters, named);
  provider.nicsAreNamed = named.isAllowList();

  AdapterLists lists(adapters, provider.warnings);
  if (Result<void> left = lists.apply("WEFT_NICS", hints.nics.nics, topo::identitiesOf(interfaces)); !left) {
    return rejected(Rejection::Cause::Unwanted, left.error());
  }
  if (!isVerbs) {
    for (Adapter& adapter : adapters) keepBestAddress(std::move(adapter.nicInfo), provider.nics);
    return {};
  }
  // With NCCL_IB_HCA the user has asked for verbs, and not for a slower provider.
  if (Result<void> left = lists.apply("NCCL_IB_HCA", hints.ib.hca, {}); !left) {
    return rejected(Rejection::Cause::Broken, left.error());
  }
  if (std::string warning = warningAboutUnlisted(lists.names(), hints, sysfs); !warning.empty()) {
    provider.warnings.push_back(std::move(warning));
  }
  provider.ib = hints.ib;
  std::vector<NicInfo> allowed;
  allowed.reserve(adapters.size());
  for (Adapter& adapter : adapters) allowed.push_back(std::move(adapter.nicInfo));
  WEFT_TRY(chooseVerbsEntries(std::move(allowed), sysfs, provider));
  return {};
}

}  // namespace weft::ofi
