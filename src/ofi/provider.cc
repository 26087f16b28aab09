#include "ofi/provider.h"

#include <algorithm>
#include <iterator>
#include <map>

#include "base/log.h"
#include "base/try.h"
#include "ofi/domain.h"
#include "ofi/domain_fids.h"
#include "ofi/gpu_trial.h"
#include "ofi/provider_info.h"
#include "ofi/standbys.h"
#include "ofi/unused_nics.h"
#include "ofi/verbs_nics.h"
#include "ofi/verbs_order.h"
#include "topo/grouping.h"
#include "topo/routes.h"

namespace weft::ofi {
namespace {

using Interfaces = std::vector<topo::NetInterface>;

ProviderInfo narrow(const ProviderInfo& info, std::span<const size_t> nics) {
  ProviderInfo part = info;
  part.nics.clear();
  for (const size_t nic : nics) part.nics.push_back(info.nics[nic]);
  return part;
}

ProviderInfo withoutStandbys(ProviderInfo info) {
  std::erase_if(info.nics, [](const NicInfo& nic) { return !nic.isMember(); });
  return info;
}

// Checks that a NIC opens. A bad IP interface shows only when an endpoint binds its address. Other NICs mostly fail at
// the domain already, and their endpoints are too slow to open just for a trial.
Result<void> tryOut(const ProviderInfo& info, size_t nic) {
  const auto domain = WEFT_TRY(openDomain(narrow(info, {&nic, 1}), WaitObject::None));
  if (info.quirks.cheapEndpoints || info.quirks.msgEndpoints) WEFT_TRY(domain->openEndpoint(0, {}));
  return {};
}

// One NIC that does not open must not take the others with it.
OrRejection<ProviderInfo> withoutBrokenNics(const ProviderInfo& info) {
  topo::NicGroup working;
  std::vector<std::string> faults;
  for (size_t nic = 0; nic < info.nics.size(); ++nic) {
    if (const Result<void> tried = tryOut(info, nic)) {
      working.push_back(nic);
    } else if (info.nics[nic].isMember()) {
      faults.push_back(tried.error().message);
    }
  }
  if (working.empty()) {
    return rejected(Rejection::Cause::Broken, {Status::SystemError, "does not work: " + faults.front()});
  }
  for (const std::string& fault : faults) base::warn("{}. Going on without that NIC", fault);
  ProviderInfo left = narrow(info, working);
  left.nics.front().nic.role = fabric::NicRole::Member;  // a spare, if no member opens
  return left;
}

std::vector<std::string> pciAddressesOf(const ProviderInfo& info) {
  std::vector<std::string> addresses;
  addresses.reserve(info.nics.size());
  for (const NicInfo& nic : info.nics) {
    if (nic.isMember()) addresses.push_back(nic.pciAddress);
  }
  return addresses;
}

void warnOfWrongRoutes(const ProviderInfo& info, const Interfaces& interfaces) {
  if (!info.quirks.kernelSockets) return;
  for (const NicInfo& nicInfo : info.nics) {
    if (!nicInfo.isMember()) continue;
    const std::string warning =
        topo::checkRoute(nicInfo.nic.name, {nicInfo.nic.ip, nicInfo.nic.prefixBits}, interfaces);
    if (!warning.empty()) base::warn("{}", warning);
  }
}

// Asks the NICs what libfabric cannot, and says what the user should know of them.
void examineVerbs(ProviderInfo& info, const Interfaces& interfaces) {
  const Result<void> ordered = info.quirks.msgEndpoints ? probeVerbsOrder(info, findOrderQuery()) : Result<void>();
  if (!ordered) {
    base::info("NCCL's {} off between hosts, as {}",
               info.traits.tearsWordsOnGpus ? "LL and LL128 protocols stay" : "LL128 protocol stays",
               ordered.error().message);
  }
  if (!info.ib.others.empty())
    base::info("these have no effect on Weft: {}", base::printable(base::join(info.ib.others)));
  if (const std::string warning = warningAbout(info.ib, info.nics, topo::RdmaSysfs()); !warning.empty()) {
    base::warn("{}", warning);
  }
  for (const NicInfo& nicInfo : info.nics) {
    const std::string warning = topo::checkArp(nicInfo.scope, {nicInfo.nic.ip, nicInfo.nic.prefixBits}, interfaces);
    if (!warning.empty()) base::warn("{}", warning);
  }
}

std::vector<topo::NicGroup> groupNics(const ProviderInfo& info, const topo::PciTree& tree) {
  if (info.core() == "verbs" && !info.nicsAreNamed) return groupAlikeNics(info.nics, tree);
  const auto dataPath = info.quirks.kernelSockets ? topo::DataPath::ThroughCpu : topo::DataPath::Direct;
  return topo::groupByNearestGpu(pciAddressesOf(info), tree, dataPath);
}

// Providers other than tcp need it beside their own NICs, which may have no IP address or not reach every peer.
Result<std::vector<fabric::Nic>> findSideChannel(const ProviderInfo& info, const Hints& hints,
                                                 const Interfaces& interfaces) {
  std::vector<fabric::Nic> nics;
  if (info.quirks.kernelSockets) return nics;
  const topo::NicHints forNccl{
      .nics = "", .socketIfname = hints.nics.socketIfname, .family = hints.nics.family, .commId = hints.nics.commId};
  const auto chosen = topo::chooseInterfaces(interfaces, forNccl);
  if (chosen) std::ranges::transform(*chosen, std::back_inserter(nics), toNic);
  if (chosen || std::ranges::all_of(info.nics, &NicInfo::hasIp)) return nics;
  return fail(Status::SystemError, "{} needs TCP to set up connections, but {}", info.traits.provider,
              chosen.error().message);
}

std::vector<fabric::Nic> bootstrapInterfacesOf(const ProviderInfo& device, std::span<const fabric::Nic> sideChannel) {
  std::vector<fabric::Nic> nics;
  for (const NicInfo& nicInfo : device.nics) {
    if (nicInfo.hasIp()) nics.push_back(nicInfo.nic);
  }
  const bool hasOwn = !nics.empty();
  for (fabric::Nic nic : sideChannel) {
    if (hasOwn && (nic.ip.isLoopback() || std::ranges::count(nics, nic.ip, &fabric::Nic::ip) > 0)) continue;
    if (hasOwn) nic.role = fabric::NicRole::Spare;
    nics.push_back(std::move(nic));
  }
  return orderForBootstrap(nics);
}

class ChosenProvider final : public Provider {
 public:
  explicit ChosenProvider(const Library& library) : libraryVersion_(library.versionText()) {}

  Result<void> addDevices(const ProviderInfo& info, const Hints& hints, const Interfaces& interfaces) {
    // Only writes are striped. Without them, NCCL spreads its channels over devices of one NIC each.
    const size_t perDevice = hints.bulkCaps != BulkCaps::Tags && info.traits.hasWrites ? hints.nicsPerDevice : 1;
    // On tcp, interfaces beyond the first kMaxMembers of a group are used only if the user named them.
    const bool usesAll = !info.quirks.kernelSockets || info.nicsAreNamed;
    const std::vector<fabric::Nic> sideChannel = WEFT_TRY(findSideChannel(info, hints, interfaces));
    const std::vector<std::string> addresses = pciAddressesOf(info);
    if (std::any_of(addresses.begin(), addresses.end(), topo::isPciAddress)) pciTree_ = topo::readPciTree();
    for (const topo::NicGroup& group : groupNics(info, pciTree_)) {
      for (size_t first = 0; first < group.size() && (first < fabric::kMaxMembers || usesAll); first += perDevice) {
        const auto nics = std::span(group).subspan(first, std::min(perDevice, group.size() - first));
        ProviderInfo device = info;
        device.nics = withStandbys(info, nics, pciTree_);
        warnOfWrongRoutes(device, interfaces);
        addDevice(std::move(device), sideChannel);
      }
    }
    if (info.nics.front().spareDomains) openSpareDomains();
    return {};
  }

  [[nodiscard]] const std::string& libraryVersion() const override { return libraryVersion_; }
  [[nodiscard]] const fabric::Traits& traits() const override { return infos_.front().traits; }
  [[nodiscard]] std::span<const DeviceInfo> devices() const override { return devices_; }
  [[nodiscard]] std::span<const topo::DeviceLocation> locations() const override { return locations_; }
  [[nodiscard]] const topo::PciTree& pciTree() const override { return pciTree_; }

  [[nodiscard]] Result<std::unique_ptr<fabric::Domain>> openDomain(size_t device, WaitObject waitObject,
                                                                   Standbys standbys) const override {
    if (device >= infos_.size()) return fail(Status::InvalidArgument, "there is no device {}", device);
    return ofi::openDomain(standbys == Standbys::With ? infos_[device] : withoutStandbys(infos_[device]), waitObject);
  }

  [[nodiscard]] std::string gpuObstacle() const override {
    return base::format("provider {} {}", traits().provider, infos_.front().gpuObstacle);
  }
  [[nodiscard]] std::vector<GpuTrial> tryGpuMemory(size_t device, size_t nic, std::span<const Memory> samples,
                                                   std::chrono::milliseconds timeout) const override {
    return ofi::tryGpuMemory(infos_.at(device), nic, samples, timeout);
  }

 private:
  // As many as all devices need together. One that does not open is reported when it is needed.
  void openSpareDomains() const {
    std::vector<Result<std::shared_ptr<DomainFids>>> opened;
    for (const ProviderInfo& device : infos_) {
      for (const NicInfo& nic : device.nics) opened.push_back(openDomainFids(device, nic));
    }
  }

  void addDevice(ProviderInfo info, std::span<const fabric::Nic> sideChannel) {
    const NicInfo& first = info.nics.front();
    DeviceInfo device{
        first.nic.name, {}, {}, bootstrapInterfacesOf(info, sideChannel), topo::pciPath(first.pciAddress)};
    for (const NicInfo& nicInfo : info.nics) {
      (nicInfo.isMember() ? device.nics : device.standbys).push_back(nicInfo.nic);
      if (nicInfo.isMember()) device.speedMbps += nicInfo.nic.speedMbps;
    }
    locations_.push_back({pciAddressesOf(info), device.speedMbps});
    devices_.push_back(std::move(device));
    infos_.push_back(std::move(info));
  }

  std::string libraryVersion_;
  std::vector<DeviceInfo> devices_;
  topo::PciTree pciTree_;
  std::vector<topo::DeviceLocation> locations_;
  std::vector<ProviderInfo> infos_;  // one per device
};

// Why providers were passed over. Those with the same reason share a sentence.
class Rejections {
 public:
  void add(const std::string& provider, const std::string& reason) {
    const auto same = std::find_if(entries_.begin(), entries_.end(), [&](auto& it) { return it.reason == reason; });
    (same != entries_.end() ? *same : entries_.emplace_back(Entry{{}, reason})).providers.push_back(provider);
  }

  [[nodiscard]] std::vector<std::string> sentences() const {
    std::vector<std::string> all;
    all.reserve(entries_.size());
    for (const auto& [providers, reason] : entries_) {
      all.push_back(base::format("{}{} {}", providers.size() > 1 ? "each of " : "", base::join(providers), reason));
    }
    return all;
  }

 private:
  struct Entry {
    std::vector<std::string> providers;
    std::string reason;
  };
  std::vector<Entry> entries_;
};

std::string explainNoProvider(const Library& library, const Hints& hints, const Rejections& rejections) {
  std::vector<std::string> reasons = rejections.sentences();
  std::reverse(reasons.begin(),
               reasons.end());  // the lowest-ranked provider (tcp) is the one to fix, and NCCL cuts long lines
  // A list of NICs that matches nothing is the cause, so it comes first.
  constexpr std::string_view kNoNic = " has no NIC: ";
  if (const size_t at = reasons.empty() ? std::string::npos : reasons.front().find(kNoNic); at != std::string::npos) {
    std::string cause = reasons.front().substr(at + kNoNic.size());
    const auto namesNics = [](const std::string& it) { return it.find("WEFT_NICS") != std::string::npos; };
    std::erase_if(reasons,
                  [&](const std::string& it) { return !namesNics(it) || it.find(kNoNic) != std::string::npos; });
    return reasons.empty() ? cause : base::format("{}; {}", cause, base::join(reasons, "; "));
  }
  if (hints.provider.empty()) {
    return base::format("no provider of libfabric {} can be used: {}", library.versionText(),
                        base::join(reasons, "; "));
  }
  if (reasons.empty()) reasons.emplace_back("it rules out all that Weft uses unasked");
  if (hints.provider.find("rxm") != std::string::npos) {
    reasons.emplace_back("rxm can crash, and is used only when named in full, as in \"tcp;ofi_rxm\"");
  }
  return base::format(
      "no provider can be used with FI_PROVIDER={}: {}. libfabric {} offers {}. Change or unset "
      "FI_PROVIDER to try others",
      hints.provider, base::join(reasons, "; "), library.versionText(), base::join(library.providers()));
}

}  // namespace

Result<std::unique_ptr<Provider>> chooseProvider(const Hints& asked) {
  const Library& library = *WEFT_TRY(Library::load());
  const Interfaces interfaces = WEFT_TRY(topo::readInterfaces());

  Rejections rejections;
  std::map<std::string, Rejection> reasons;
  std::vector<std::string> faults;
  for (const Candidate& candidate : rankProviders(asked.provider)) {
    Hints hints = asked;
    if (asked.tagsOnEfa && candidate.quirks.efaOptions) hints.bulkCaps = BulkCaps::Tags;
    OrRejection<ProviderInfo> info = queryProvider(library, candidate, hints, interfaces).and_then(withoutBrokenNics);
    if (!info) {
      const Rejection& rejection = info.error();
      rejections.add(candidate.name, rejection.message);
      reasons.emplace(candidate.name, rejection);
      if (rejection.cause == Rejection::Cause::Broken) faults.push_back(candidate.name + " " + rejection.message);
      continue;
    }
    if (info->core() == "verbs") examineVerbs(*info, interfaces);
    auto provider = std::make_unique<ChosenProvider>(library);
    WEFT_TRY(provider->addDevices(*info, hints, interfaces));
    for (const std::string& fault : faults) base::warn("falling back to {}, as {}", candidate.name, fault);
    if (candidate.quirks.kernelSockets && faults.empty()) {
      const std::string warning = warningAboutTcp(reasons, hints, topo::RdmaSysfs());
      if (!warning.empty()) base::warn("{}", warning);
    }
    for (const std::string& warning : info->warnings) base::warn("{}", warning);
    if (hasRxm(candidate.name)) {
      base::warn("provider {} can crash the process when a communicator is aborted or a peer exits. Unset FI_PROVIDER",
                 candidate.name);
    }
    return provider;
  }
  return failure(Status::SystemError, explainNoProvider(library, asked, rejections));
}

}  // namespace weft::ofi
