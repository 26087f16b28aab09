// What fi_getinfo says about one provider on this host, with one entry for each NIC that the user's settings allow.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "fabric/fabric.h"
#include "ofi/library.h"
#include "ofi/provider.h"
#include "ofi/ranking.h"
#include "ofi/rejection.h"
#include "topo/interfaces.h"

namespace weft::ofi {

struct SpareDomains;

struct NicInfo {
  fabric::Nic nic;
  std::string pciAddress;  // empty if it is not on PCI
  unsigned scope = 0;      // the index of its interface, for link-local addresses
  std::shared_ptr<fi_info> info;
  topo::LinkLayer linkLayer = topo::LinkLayer::Unknown;
  unsigned port = 1;                             // of an adapter
  std::shared_ptr<SpareDomains> spareDomains{};  // null on most providers

  [[nodiscard]] bool isMember() const { return nic.role == fabric::NicRole::Member; }
  [[nodiscard]] bool hasIp() const { return nic.ip.family != base::IpAddress::Family::None; }
};

struct ProviderInfo {
  const Library* library = nullptr;
  Quirks quirks;
  fabric::Traits traits;
  std::vector<NicInfo> nics;
  fabric::GpuVendor gpuVendor = fabric::GpuVendor::None;
  std::string gpuObstacle{};                   // why GPUDirect is off, worded to follow the provider's name
  std::vector<unsigned> excludedInterfaces{};  // by index; on tcp, those that the user's settings rule out
  bool nicsAreNamed = false;
  IbSettings ib{};
  bool writesNatively = false;          // an EFA NIC that is known to have RDMA writes
  bool emulatesReads = false;           // an EFA NIC without RDMA
  bool asksForOrder = false;            // landsInOrder128 holds only on endpoints that set EFA's option for it
  std::vector<std::string> warnings{};  // about the user's settings; to be given if this provider is chosen
  // How long a NIC keeps an address that was removed. Nothing tells when the last injected send to it has left.
  std::chrono::milliseconds addressGrace{30'000};

  // The first NIC's entry stands for all.
  [[nodiscard]] const fi_info& info() const { return *nics.front().info; }
  [[nodiscard]] bool bindsRegions() const { return (info().domain_attr->mr_mode & FI_MR_ENDPOINT) != 0; }
  [[nodiscard]] std::string_view stack() const { return info().fabric_attr->prov_name; }
  [[nodiscard]] std::string_view core() const { return coreOf(stack()); }
};

// The result has at least one member, and any spare NICs after those.
OrRejection<ProviderInfo> queryProvider(const Library& library, const Candidate& candidate, const Hints& hints,
                                        const std::vector<topo::NetInterface>& interfaces);

// See fabric::Domain::routeTo.
fabric::Route routeFrom(const ProviderInfo& provider, size_t nic, const base::IpAddress& target);

fabric::Nic toNic(const topo::ChosenInterface& interface);

}  // namespace weft::ofi
