#include "ofi/adapters.h"

#include <net/if.h>

#include <algorithm>
#include <cstdlib>
#include <tuple>

#include "base/file.h"
#include "base/socket_address.h"
#include "base/text.h"
#include "base/try.h"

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
      nicInfo.scope = if_nametoindex(interface.name.c_str());
    }
  }
}

NicInfo describeAdapter(Info info, const std::vector<topo::NetInterface>& interfaces) {
  NicInfo nicInfo;
  nicInfo.nic.name = info->domain_attr->name != nullptr ? info->domain_attr->name : info->fabric_attr->prov_name;
  nicInfo.nic.speedMbps = topo::kAssumedSpeedMbps;
  if (const fid_nic* adapter = info->nic) {
    if (adapter->device_attr != nullptr && adapter->device_attr->name != nullptr) {
      nicInfo.nic.name = adapter->device_attr->name;
    }
    if (adapter->link_attr != nullptr && adapter->link_attr->speed >= 1'000'000) {
      nicInfo.nic.speedMbps = static_cast<uint32_t>(adapter->link_attr->speed / 1'000'000);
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

// Nearly all adapters have one port. Those with more number their interfaces in dev_port, from 0.
topo::NicIdentity identifyAdapter(const NicInfo& nicInfo, const std::vector<topo::NetInterface>& interfaces) {
  topo::NicIdentity identity{nicInfo.nic.name, nicInfo.nic.ip, 1};
  const auto owner = std::ranges::find(interfaces, nicInfo.scope, &topo::NetInterface::index);
  if (nicInfo.scope != 0 && owner != interfaces.end()) identity.interface = owner->name;
  if (base::readFile(base::format("/sys/class/infiniband/{}/ports/2/state", identity.name)).empty()) return identity;
  const std::string number = base::readFile(base::format("/sys/class/net/{}/dev_port", identity.interface));
  identity.port = number.empty() ? 0 : static_cast<unsigned>(std::strtoul(number.c_str(), nullptr, 10)) + 1;
  return identity;
}

struct Adapter {
  NicInfo nicInfo;
  topo::NicIdentity identity;
};

class AdapterLists {
 public:
  AdapterLists(std::vector<Adapter>& adapters, std::vector<std::string>& warnings)
      : adapters_(adapters), warnings_(warnings) {
    std::vector<std::string> names;
    for (const Adapter& adapter : adapters) {
      known_.push_back(adapter.identity);
      if (std::ranges::count(names, adapter.identity.name) == 0) names.push_back(adapter.identity.name);
    }
    names_ = base::join(names);
  }

  // An entry that matches one of `others` is meant for another provider, and gets no warning.
  Result<void> apply(std::string_view variable, const std::string& list, std::vector<topo::NicIdentity> others) {
    const topo::NicFilter filter(list);
    std::erase_if(adapters_, [&](const Adapter& adapter) { return !filter.admits(adapter.identity); });
    if (adapters_.empty()) return fail(Status::InvalidUsage, "has only {}, which {} rules out", names_, variable);
    others.insert(others.end(), known_.begin(), known_.end());
    std::vector<std::string> entries;
    for (const auto& entry : filter.unmatched(others)) entries.push_back(entry.text);
    if (entries.empty()) return {};
    warnings_.push_back(base::format("in {}={}, nothing matches {}; this host has {}. Check the spelling", variable,
                                     list, base::join(entries, " or "), names_));
    return {};
  }

 private:
  std::vector<Adapter>& adapters_;
  std::vector<std::string>& warnings_;
  std::vector<topo::NicIdentity> known_;
  std::string names_;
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

Result<void> chooseAdapters(std::vector<Info> entries, const Hints& hints,
                            const std::vector<topo::NetInterface>& interfaces, ProviderInfo& provider) {
  const bool isVerbs = coreOf(entries.front()->fabric_attr->prov_name) == "verbs";
  std::vector<Adapter> adapters;
  for (Info& entry : entries) {
    if (entry->addr_format == FI_ADDR_STR) return fail(Status::SystemError, "has addresses too long to pass to a peer");
    NicInfo nicInfo = describeAdapter(std::move(entry), interfaces);
    topo::NicIdentity identity = identifyAdapter(nicInfo, interfaces);
    adapters.push_back({std::move(nicInfo), std::move(identity)});
  }
  spreadExclusions(adapters, topo::NicFilter(hints.nics.nics));

  AdapterLists lists(adapters, provider.warnings);
  WEFT_TRY(lists.apply("WEFT_NICS", hints.nics.nics, topo::identitiesOf(interfaces)));
  if (isVerbs) WEFT_TRY(lists.apply("NCCL_IB_HCA", hints.ibHca, {}));
  for (Adapter& adapter : adapters) keepBestAddress(std::move(adapter.nicInfo), provider.nics);
  return {};
}

}  // namespace weft::ofi
