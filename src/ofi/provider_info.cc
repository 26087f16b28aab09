#include "ofi/provider_info.h"

#include <net/if.h>
#include <rdma/fi_domain.h>

#include <algorithm>
#include <cstring>
#include <iterator>

#include "base/socket_address.h"
#include "base/text.h"
#include "base/try.h"
#include "ofi/adapters.h"
#include "ofi/efa_endpoint.h"
#include "ofi/gpu_memory.h"
#include "ofi/options.h"
#include "ofi/rendezvous.h"
#include "ofi/verbs_nics.h"
#include "topo/routes.h"

namespace weft::ofi {
namespace {

constexpr uint64_t kWriteCaps = FI_RMA | FI_WRITE | FI_REMOTE_WRITE;
constexpr uint64_t kMessageCaps = FI_MSG | FI_SEND | FI_RECV;
constexpr int kDomainMrModes = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
// With FI_MR_ENDPOINT a fence registers all memory again. FI_MR_PROV_KEY is left out, since new keys from the provider
// would invalidate the grants that peers hold.
constexpr int kEndpointMrModes = FI_MR_ENDPOINT | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED;

tl::unexpected<Rejection> unusable(std::string reason, Rejection::Cause cause = Rejection::Cause::Unavailable) {
  return rejected(cause, {Status::SystemError, std::move(reason)});
}

// Calls fi_getinfo for one provider, with ever weaker hints until it returns something.
class InfoQuery {
 public:
  InfoQuery(const Library& library, const Candidate& candidate, const Hints& hints)
      : library_(library),
        candidate_(candidate),
        bulkCaps_(hints.bulkCaps),
        wantsGpus_(hints.gpuVendor != fabric::GpuVendor::None && !candidate.quirks.kernelSockets) {}

  // The entries for the richest acceptable set of capabilities. With a `source` address, libfabric does not consult its
  // own list of interfaces, which lacks those without carrier.
  [[nodiscard]] std::vector<Info> entries(const base::SocketAddress* source = nullptr) const {
    // Capabilities come before modes, since cxi needs FI_MR_ENDPOINT only for writes.
    for (const uint64_t caps : acceptableCaps()) {
      for (const int mrModes : {kDomainMrModes, kEndpointMrModes}) {
        if (std::vector<Info> found = entriesFor(caps, source, mrModes); !found.empty()) return found;
      }
    }
    return {};
  }

  // As if the process had no GPU.
  [[nodiscard]] std::vector<Info> entriesWithoutGpus() const {
    InfoQuery plain = *this;
    plain.wantsGpus_ = false;
    return plain.entries();
  }

  [[nodiscard]] std::string explainNoEntries() const {
    if (!entriesFor(acceptableCaps().back(), nullptr, kDomainMrModes | kEndpointMrModes).empty() && entries().empty()) {
      return "needs FI_MR_ENDPOINT together with FI_MR_PROV_KEY or FI_MR_LOCAL, which Weft does not support";
    }
    const char* bulk = bulkCaps_ == BulkCaps::Writes ? "RMA writes"
                       : bulkCaps_ == BulkCaps::Tags ? "tags"
                                                     : "RMA writes or tags";
    return base::format("finds no NIC with reliable messages and {}", bulk);
  }

 private:
  [[nodiscard]] std::vector<uint64_t> acceptableCaps() const {
    std::vector<uint64_t> sets{kWriteCaps | FI_TAGGED};
    if (bulkCaps_ != BulkCaps::Tags) sets.push_back(kWriteCaps);
    if (bulkCaps_ != BulkCaps::Writes) sets.push_back(FI_TAGGED);
    if (candidate_.quirks.msgEndpoints) sets = {kWriteCaps | FI_READ | FI_REMOTE_READ};  // see Rendezvous
    if (!wantsGpus_) return sets;
    std::vector<uint64_t> withGpusFirst;
    for (const uint64_t caps : sets) withGpusFirst.insert(withGpusFirst.end(), {caps | kGpuCaps, caps});
    return withGpusFirst;
  }

  // Asking for "tcp" also returns "tcp;ofi_rxm" and the like, which the ranking treats as separate candidates.
  [[nodiscard]] bool isWanted(const fi_info& entry, const fi_info& first) const {
    const char* stack = entry.fabric_attr->prov_name;
    if (hasRxm(stack) && candidate_.name != stack) return false;
    if (candidate_.quirks.name.empty()) return std::strcmp(stack, first.fabric_attr->prov_name) == 0;
    // The first releases of efa-direct lack FI_RX_CQ_DATA, and do not say whether immediate data consumes a receive.
    if (candidate_.quirks.efaDirect && (entry.mode & FI_RX_CQ_DATA) == 0) return false;
    if (entry.ep_attr->protocol == FI_PROTO_RDMA_CM_IB_XRC) return false;
    return candidate_.name == (candidate_.quirks.fabricOf.empty() ? stack : entry.fabric_attr->name);
  }

  [[nodiscard]] std::vector<Info> entriesFor(uint64_t caps, const base::SocketAddress* source, int mrModes) const {
    const Quirks& quirks = candidate_.quirks;
    const Info hints = library_.copy(nullptr);
    hints->caps = kMessageCaps | caps;
    hints->mode = FI_CONTEXT | FI_CONTEXT2 | (quirks.efaDirect || quirks.msgEndpoints ? FI_RX_CQ_DATA : 0);
    hints->ep_attr->type = quirks.msgEndpoints ? FI_EP_MSG : FI_EP_RDM;
    if (quirks.msgEndpoints) hints->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
    hints->domain_attr->threading = quirks.slowClose ? FI_THREAD_COMPLETION : FI_THREAD_DOMAIN;
    hints->domain_attr->mr_mode = mrModes;
    if ((caps & FI_HMEM) != 0 && (mrModes & FI_MR_LOCAL) != 0) hints->domain_attr->mr_mode |= FI_MR_HMEM;
    const std::string name = candidate_.libfabricName();
    hints->fabric_attr->prov_name = static_cast<char*>(mallocCopy(name.c_str(), name.size() + 1));
    if (source != nullptr) {
      hints->addr_format = source->family() == AF_INET ? FI_SOCKADDR_IN : FI_SOCKADDR_IN6;
      hints->src_addr = mallocCopy(source->raw(), source->size());
      hints->src_addrlen = source->size();
    }

    std::vector<Info> found;
    const Info list = library_.query(hints.get(), flags());
    for (const fi_info* entry = list.get(); entry != nullptr; entry = entry->next) {
      if (isWanted(*entry, *list)) found.push_back(library_.copy(entry));
    }
    return found;
  }

  // With FI_PROVIDER=tcp, libfabric hides net from its first call on, which may have been MPI's, so we cannot undo
  // that. The flag that shows hidden providers is private, so it is used only on 1.17, the one release that needs it.
  [[nodiscard]] uint64_t flags() const {
    constexpr uint64_t kShowHidden = uint64_t{1} << 60;
    return !candidate_.quirks.aliasOf.empty() && library_.version() == FI_VERSION(1, 17) ? kShowHidden : 0;
  }

  const Library& library_;
  const Candidate& candidate_;
  BulkCaps bulkCaps_;
  bool wantsGpus_;
};

OrRejection<void> findInterfaces(const InfoQuery& query, const Hints& hints,
                                 const std::vector<topo::NetInterface>& interfaces, ProviderInfo& provider) {
  const auto chosen = topo::chooseInterfaces(interfaces, hints.nics);
  if (!chosen) return unusable("has no NIC: " + chosen.error().message);
  for (const topo::ChosenInterface& interface : *chosen) {
    const unsigned scope = if_nametoindex(interface.name.c_str());
    const base::SocketAddress source(interface.address.ip, 0, scope);
    std::vector<Info> found = query.entries(&source);
    if (found.empty() && interface.standby) continue;
    if (found.empty()) return unusable(query.explainNoEntries());
    provider.nics.push_back({toNic(interface), interface.pciAddress, scope, std::move(found.front())});
  }
  const topo::AllowedAddresses allowed(interfaces, hints.nics);
  provider.warnings = allowed.warnings();
  provider.nicsAreNamed = allowed.areNamed();
  for (const topo::NetInterface& interface : interfaces) {
    if (allowed.excludes(interface)) provider.excludedInterfaces.push_back(interface.index);
  }
  return {};
}

OrRejection<void> findAdapters(const InfoQuery& query, const Hints& hints,
                               const std::vector<topo::NetInterface>& interfaces, ProviderInfo& provider) {
  std::vector<Info> entries = query.entries();
  if (entries.empty()) return unusable(query.explainNoEntries());
  // verbs offers GPU memory on some NICs only, so the others are missing.
  if (coreOf(entries.front()->fabric_attr->prov_name) == "verbs" && (entries.front()->caps & FI_HMEM) != 0) {
    std::ranges::move(query.entriesWithoutGpus(), std::back_inserter(entries));
  }
  return chooseAdapters(std::move(entries), hints, interfaces, topo::RdmaSysfs(), provider);
}

fabric::Traits traitsOf(const fi_info& info, const Quirks& quirks, BulkCaps bulkCaps) {
  constexpr size_t kLargestTransfer = kMaxMessageBytes + 1;
  const int mrMode = info.domain_attr->mr_mode;
  fabric::Traits traits;
  traits.provider = quirks.fabricOf.empty() ? info.fabric_attr->prov_name : quirks.name;
  traits.wireFamily = quirks.aliasOf.empty() ? traits.provider : quirks.aliasOf;
  traits.maxSendBytes = traits.maxBulkBytes = std::min(info.ep_attr->max_msg_size, kLargestTransfer);
  if (quirks.efaDirect) traits.maxSendBytes = info.nic->link_attr->mtu;
  traits.keyBytes = std::min(info.domain_attr->mr_key_size, sizeof(uint64_t));
  traits.providerPicksKeys = (mrMode & FI_MR_PROV_KEY) != 0;
  traits.virtualAddresses = (mrMode & FI_MR_VIRT_ADDR) != 0;
  traits.needsLocalRegion = (mrMode & FI_MR_LOCAL) != 0;
  // An endpoint that takes writes cannot close late.
  const bool mustCloseLate = (quirks.slowClose || quirks.efaProtocol) && bulkCaps == BulkCaps::Tags;
  traits.hasWrites = (info.caps & kWriteCaps) == kWriteCaps && !mustCloseLate;
  traits.closesLate = quirks.slowClose;
  traits.needsChecksums = quirks.kernelSockets;
  traits.retransmitsAfter = quirks.retransmitsAfter;
  const size_t cqDataBytes = traits.needsChecksums ? sizeof(uint64_t) : sizeof(uint32_t);
  traits.hasImmediateData =
      traits.hasWrites && !quirks.brokenImmediateData && info.domain_attr->cq_data_size >= cqDataBytes;
  // On FI_EP_MSG, Rendezvous emulates tags by making all memory readable by peers, so tags are on only if required.
  traits.hasTags = quirks.msgEndpoints
                       ? bulkCaps == BulkCaps::Tags && info.tx_attr->inject_size >= sizeof(RendezvousHeader)
                       : (info.caps & FI_TAGGED) != 0;
  traits.cheapEndpoints = quirks.cheapEndpoints;
  traits.queuePerPeer = quirks.msgEndpoints;
  traits.cpuCopies = quirks.kernelSockets;
  return traits;
}

}  // namespace

OrRejection<ProviderInfo> queryProvider(const Library& library, const Candidate& candidate, const Hints& hints,
                                        const std::vector<topo::NetInterface>& interfaces) {
  const std::vector<std::string>& started = library.providers();
  if (std::find(started.begin(), started.end(), coreOf(candidate.libfabricName())) == started.end()) {
    return unusable("finds no NIC or is not in this libfabric");
  }
  if (hints.ib.disable && coreOf(candidate.name) == "verbs") {
    return unusable("is ruled out by NCCL_IB_DISABLE", Rejection::Cause::Unwanted);
  }
  const InfoQuery query(library, candidate, hints);
  const auto findNics = candidate.quirks.kernelSockets ? findInterfaces : findAdapters;
  ProviderInfo provider{&library, candidate.quirks, {}, {}};
  if (auto found = findNics(query, hints, interfaces, provider); !found) return tl::make_unexpected(found.error());
  // With FI_MR_ENDPOINT, each endpoint would have to register all memory.
  if (provider.bindsRegions()) provider.quirks.cheapEndpoints = false;
  provider.traits = traitsOf(provider.info(), provider.quirks, hints.bulkCaps);
  if (hints.bulkCaps == BulkCaps::Tags && !provider.traits.hasTags)
    return unusable("needs FI_VERBS_INLINE_SIZE=64 or more");
  if (provider.core() == "verbs") Library::makeVerbsForkSafe();
  probeOptions(provider, hints);
  if (provider.quirks.efaOptions) std::ranges::copy(library.efaWarnings(), std::back_inserter(provider.warnings));
  if (provider.quirks.efaProtocol) adaptToEfaProtocol(provider);
  probeGpuMemory(provider, hints);
  if (provider.core() == "verbs" && !provider.gpuObstacle.empty()) {
    if (std::string cause = gpuObstacleInNames(provider.nics); !cause.empty()) provider.gpuObstacle = std::move(cause);
  }
  return provider;
}

fabric::Route routeFrom(const ProviderInfo& provider, size_t nic, const base::IpAddress& target) {
  using Found = topo::KernelRoute::Kind;
  using Kind = fabric::Route::Kind;
  if (!provider.quirks.kernelSockets) return {};
  const fabric::Nic& source = provider.nics[nic].nic;
  const topo::KernelRoute route = topo::findRoute(source.ip, target);
  if (route.kind == Found::Unknown) return {};
  if (route.kind != Found::Outward) return {route.kind == Found::None ? Kind::None : Kind::ThisHost};
  const auto exit = std::ranges::find(provider.nics, route.interface, &NicInfo::scope);
  if (exit != provider.nics.end()) return {Kind::Outward, static_cast<size_t>(exit - provider.nics.begin())};
  // Whoever names a host's address on loopback means its uplinks too.
  const bool meansAnyExit = provider.nicsAreNamed && source.kind == base::NicKind::HostAddress;
  const bool isExcluded = !meansAnyExit && std::ranges::count(provider.excludedInterfaces, route.interface) > 0;
  return {Kind::Outward, std::nullopt, isExcluded};
}

fabric::Nic toNic(const topo::ChosenInterface& interface) {
  return {interface.name,
          interface.address.ip,
          interface.address.prefixBits,
          interface.speedMbps,
          interface.standby ? fabric::NicRole::Spare : fabric::NicRole::Member,
          interface.kind,
          interface.port,
          interface.address.routed};
}

}  // namespace weft::ofi
