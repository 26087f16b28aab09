#include "ofi/offer.h"

#include <net/if.h>
#include <rdma/fi_domain.h>

#include <algorithm>
#include <cstring>
#include <optional>

#include "base/socket_address.h"
#include "base/text.h"
#include "ofi/gpu_memory.h"
#include "ofi/options.h"
#include "ofi/rendezvous.h"

namespace weft::ofi {
namespace {

constexpr uint64_t kWriteCaps = FI_RMA | FI_WRITE | FI_REMOTE_WRITE;
constexpr uint64_t kMessageCaps = FI_MSG | FI_SEND | FI_RECV;
constexpr int kDomainMrModes = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
// A fence means registering again, so here the keys must be ours: the provider's would change under open grants.
constexpr int kEndpointMrModes = FI_MR_ENDPOINT | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED;

tl::unexpected<Error> passOver(std::string reason) { return failure(Status::SystemError, std::move(reason)); }

bool usesIp(const fi_info& info) {
  return info.addr_format == FI_SOCKADDR || info.addr_format == FI_SOCKADDR_IN || info.addr_format == FI_SOCKADDR_IN6;
}

// Questions to libfabric about one provider.
class Enquiry {
 public:
  Enquiry(const Library& library, const Candidate& provider, const Wishes& wishes)
      : library_(library),
        provider_(provider),
        need_(wishes.need),
        wantsGpus_(wishes.gpuVendor != fabric::GpuVendor::None && !provider.quirks.kernelSockets) {}

  // The entries with the most capabilities that will do. With a `source`, libfabric does not consult its own list of
  // interfaces, which lacks those without carrier.
  [[nodiscard]] std::vector<Info> ask(const base::SocketAddress* source = nullptr) const {
    // Capabilities come before modes, since cxi needs FI_MR_ENDPOINT only for writes.
    for (const uint64_t caps : acceptableCaps()) {
      for (const int mrModes : {kDomainMrModes, kEndpointMrModes}) {
        if (std::vector<Info> entries = askFor(caps, source, mrModes); !entries.empty()) return entries;
      }
    }
    return {};
  }

  [[nodiscard]] std::string explainSilence() const {
    if (!askFor(acceptableCaps().back(), nullptr, kDomainMrModes | kEndpointMrModes).empty() && ask().empty()) {
      return "needs FI_MR_ENDPOINT together with FI_MR_PROV_KEY or FI_MR_LOCAL, which Weft does not support";
    }
    const char* bulk = need_ == Need::Writes ? "RMA writes" : need_ == Need::Tags ? "tags" : "RMA writes or tags";
    return base::format("finds no NIC with reliable messages and {}", bulk);
  }

 private:
  [[nodiscard]] std::vector<uint64_t> acceptableCaps() const {
    std::vector<uint64_t> sets{kWriteCaps | FI_TAGGED};
    if (need_ != Need::Tags) sets.push_back(kWriteCaps);
    if (need_ != Need::Writes) sets.push_back(FI_TAGGED);
    if (provider_.quirks.connected) sets = {kWriteCaps | FI_READ | FI_REMOTE_READ};  // see Rendezvous
    if (!wantsGpus_) return sets;
    std::vector<uint64_t> withGpusFirst;
    for (const uint64_t caps : sets) withGpusFirst.insert(withGpusFirst.end(), {caps | kGpuCaps, caps});
    return withGpusFirst;
  }

  // A core's name also matches the stacks on top of it, which the table ranks by themselves.
  [[nodiscard]] bool isWanted(const fi_info& entry, const fi_info& first) const {
    const char* stack = entry.fabric_attr->prov_name;
    if (hasRxm(stack) && provider_.name != stack) return false;
    if (provider_.quirks.name.empty()) return std::strcmp(stack, first.fabric_attr->prov_name) == 0;
    // The first releases of efa-direct lack the mode, and do not say whether a notice uses up a receive.
    if (provider_.quirks.bareDevice && (entry.mode & FI_RX_CQ_DATA) == 0) return false;
    if (entry.ep_attr->protocol == FI_PROTO_RDMA_CM_IB_XRC) return false;
    return provider_.name == (provider_.quirks.fabricOf.empty() ? stack : entry.fabric_attr->name);
  }

  [[nodiscard]] std::vector<Info> askFor(uint64_t caps, const base::SocketAddress* source, int mrModes) const {
    const Quirks& quirks = provider_.quirks;
    const Info hints = library_.copy(nullptr);
    hints->caps = kMessageCaps | caps;
    hints->mode = FI_CONTEXT | FI_CONTEXT2 | (quirks.bareDevice || quirks.connected ? FI_RX_CQ_DATA : 0);
    hints->ep_attr->type = quirks.connected ? FI_EP_MSG : FI_EP_RDM;
    if (quirks.connected) hints->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->mr_mode = mrModes;
    if ((caps & FI_HMEM) != 0 && (mrModes & FI_MR_LOCAL) != 0) hints->domain_attr->mr_mode |= FI_MR_HMEM;
    const std::string name = provider_.libfabricName();
    hints->fabric_attr->prov_name = static_cast<char*>(mallocCopy(name.c_str(), name.size() + 1));
    if (source != nullptr) {
      hints->addr_format = source->family() == AF_INET ? FI_SOCKADDR_IN : FI_SOCKADDR_IN6;
      hints->src_addr = mallocCopy(source->raw(), source->size());
      hints->src_addrlen = source->size();
    }

    std::vector<Info> entries;
    const Info list = library_.query(hints.get(), flags());
    for (const fi_info* entry = list.get(); entry != nullptr; entry = entry->next) {
      if (isWanted(*entry, *list)) entries.push_back(library_.copy(entry));
    }
    return entries;
  }

  // FI_PROVIDER=tcp hides net from the first libfabric call in the process on, and that may have been MPI's.
  // The flag that shows hidden providers is private, so it is used only on the one finished release that needs it.
  [[nodiscard]] uint64_t flags() const {
    constexpr uint64_t kShowHidden = uint64_t{1} << 60;
    return !provider_.quirks.standsFor.empty() && library_.version() == FI_VERSION(1, 17) ? kShowHidden : 0;
  }

  const Library& library_;
  const Candidate& provider_;
  Need need_;
  bool wantsGpus_;
};

Result<std::vector<OfferedNic>> findInterfaces(const Enquiry& enquiry, const topo::NicWishes& wishes,
                                               const std::vector<topo::NetInterface>& interfaces) {
  const auto chosen = topo::chooseInterfaces(interfaces, wishes);
  if (!chosen) return passOver("has no NIC: " + chosen.error().message);
  std::vector<OfferedNic> nics;
  for (const topo::ChosenInterface& interface : *chosen) {
    const unsigned scope = if_nametoindex(interface.name.c_str());
    const base::SocketAddress source(interface.address.ip, 0, scope);
    std::vector<Info> entries = enquiry.ask(&source);
    if (entries.empty()) return passOver(enquiry.explainSilence());
    nics.push_back({toNic(interface), interface.pciAddress, scope, std::move(entries.front())});
  }
  return nics;
}

void findOwner(OfferedNic& offered, const std::vector<topo::NetInterface>& interfaces) {
  for (const topo::NetInterface& interface : interfaces) {
    for (const topo::InterfaceAddress& address : interface.addresses) {
      if (address.ip != offered.nic.ip) continue;
      offered.nic.prefixBits = address.prefixBits;
      offered.scope = if_nametoindex(interface.name.c_str());
    }
  }
}

OfferedNic describeAdapter(Info info, const std::vector<topo::NetInterface>& interfaces) {
  OfferedNic offered;
  offered.nic.name = info->domain_attr->name != nullptr ? info->domain_attr->name : info->fabric_attr->prov_name;
  offered.nic.speedMbps = topo::kAssumedSpeedMbps;
  if (const fid_nic* adapter = info->nic) {
    if (adapter->device_attr != nullptr && adapter->device_attr->name != nullptr) {
      offered.nic.name = adapter->device_attr->name;
    }
    if (adapter->link_attr != nullptr && adapter->link_attr->speed >= 1'000'000) {
      offered.nic.speedMbps = static_cast<uint32_t>(adapter->link_attr->speed / 1'000'000);
    }
    if (adapter->bus_attr != nullptr && adapter->bus_attr->bus_type == FI_BUS_PCI) {
      const fi_pci_attr& pci = adapter->bus_attr->attr.pci;
      offered.pciAddress =
          base::format("{:04x}:{:02x}:{:02x}.{:x}", pci.domain_id, pci.bus_id, pci.device_id, pci.function_id);
    }
  }
  const auto source = base::SocketAddress::read(info->src_addr, info->src_addrlen);
  if (source && usesIp(*info)) {
    offered.nic.ip = source->ip();
    findOwner(offered, interfaces);
  }
  offered.info = std::move(info);
  return offered;
}

// libfabric lists each NIC once per address and variant.
Result<std::vector<OfferedNic>> findAdapters(const Enquiry& enquiry, const topo::NicWishes& wishes,
                                             const std::vector<topo::NetInterface>& interfaces) {
  using Family = base::IpAddress::Family;
  const auto drawbacks = [](const base::IpAddress& ip) {
    return std::tuple(ip.family == Family::None, ip.isLinkLocal(), ip.family != Family::V4);
  };
  std::vector<OfferedNic> nics;
  for (Info& entry : enquiry.ask()) {
    if (entry->addr_format == FI_ADDR_STR) return passOver("has addresses too long to pass to a peer");
    OfferedNic offered = describeAdapter(std::move(entry), interfaces);
    const auto twin = std::find_if(nics.begin(), nics.end(), [&](auto& it) { return it.nic.name == offered.nic.name; });
    if (twin == nics.end()) {
      nics.push_back(std::move(offered));
    } else if (drawbacks(offered.nic.ip) < drawbacks(twin->nic.ip)) {
      *twin = std::move(offered);
    }
  }
  if (nics.empty()) return passOver(enquiry.explainSilence());

  std::vector<std::string> names;
  names.reserve(nics.size());
  for (const OfferedNic& offered : nics) names.push_back(offered.nic.name);
  const topo::NameFilter filter(wishes.nics);
  std::erase_if(nics, [&](const OfferedNic& offered) { return !filter.admits(offered.nic.name); });
  if (nics.empty()) return passOver(base::format("has only {}, which WEFT_NICS rules out", base::join(names)));
  return nics;
}

fabric::Traits traitsOf(const fi_info& info, const Quirks& quirks, Need need) {
  constexpr size_t kLargestTransfer = kMaxMessageBytes + 1;
  const int mrMode = info.domain_attr->mr_mode;
  fabric::Traits traits;
  traits.provider = quirks.fabricOf.empty() ? info.fabric_attr->prov_name : quirks.name;
  traits.wireFamily = quirks.standsFor.empty() ? traits.provider : quirks.standsFor;
  traits.maxSendBytes = traits.maxBulkBytes = std::min(info.ep_attr->max_msg_size, kLargestTransfer);
  if (quirks.bareDevice) traits.maxSendBytes = info.nic->link_attr->mtu;
  traits.keyBytes = std::min(info.domain_attr->mr_key_size, sizeof(uint64_t));
  traits.providerPicksKeys = (mrMode & FI_MR_PROV_KEY) != 0;
  traits.virtualAddresses = (mrMode & FI_MR_VIRT_ADDR) != 0;
  traits.needsLocalRegion = (mrMode & FI_MR_LOCAL) != 0;
  traits.hasWrites = (info.caps & kWriteCaps) == kWriteCaps;
  traits.hasImmediateData =
      traits.hasWrites && !quirks.brokenNotices && info.domain_attr->cq_data_size >= sizeof(uint32_t);
  // On connections, tags make all memory readable by peers, so only those who ask get them.
  traits.hasTags =
      quirks.connected ? need == Need::Tags && info.tx_attr->inject_size >= sizeof(Note) : (info.caps & FI_TAGGED) != 0;
  traits.cheapEndpoints = quirks.lightEndpoints;
  traits.queuePerPeer = quirks.connected;
  traits.cpuCopies = quirks.kernelSockets;
  return traits;
}

}  // namespace

Result<Offer> findOffer(const Library& library, const Candidate& provider, const Wishes& wishes,
                        const std::vector<topo::NetInterface>& interfaces) {
  const std::vector<std::string>& started = library.providers();
  if (std::find(started.begin(), started.end(), coreOf(provider.libfabricName())) == started.end()) {
    return passOver("finds no NIC or is not in this libfabric");
  }
  const Enquiry enquiry(library, provider, wishes);
  auto nics = (provider.quirks.kernelSockets ? findInterfaces : findAdapters)(enquiry, wishes.nics, interfaces);
  if (!nics) return failure(nics.error());
  Offer offer{&library, provider.quirks, {}, std::move(*nics)};
  if (offer.bindsRegions()) offer.quirks.lightEndpoints = false;  // each would have to register all memory
  offer.traits = traitsOf(offer.info(), offer.quirks, wishes.need);
  if (wishes.need == Need::Tags && !offer.traits.hasTags) return passOver("needs FI_VERBS_INLINE_SIZE=64 or more");
  if (offer.core() == "verbs") library.makeVerbsForkSafe();
  probeOptions(offer, wishes.need);
  judgeGpuMemory(offer, wishes);
  return offer;
}

fabric::Nic toNic(const topo::ChosenInterface& interface) {
  return {interface.name, interface.address.ip, interface.address.prefixBits, interface.speedMbps};
}

}  // namespace weft::ofi
