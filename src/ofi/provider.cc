#include "ofi/provider.h"

#include <algorithm>

#include "base/log.h"
#include "base/try.h"
#include "ofi/domain.h"
#include "ofi/gpu_memory.h"
#include "ofi/provider_info.h"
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

// Checks that a NIC opens. A bad IP interface shows only when an endpoint binds its address. Other NICs mostly fail at
// the domain already, and their endpoints are too slow to open just for a trial.
Result<void> tryOut(const ProviderInfo& info, size_t nic) {
  const auto domain = WEFT_TRY(openDomain(narrow(info, {&nic, 1}), WaitObject::None));
  if (info.quirks.cheapEndpoints || info.quirks.msgEndpoints) WEFT_TRY(domain->openEndpoint(0, {}));
  return {};
}

// One NIC that does not open must not take the others with it.
Result<ProviderInfo> withoutBrokenNics(const ProviderInfo& info) {
  topo::NicGroup working;
  std::vector<std::string> faults;
  for (size_t nic = 0; nic < info.nics.size(); ++nic) {
    if (const Result<void> tried = tryOut(info, nic)) {
      working.push_back(nic);
    } else {
      faults.push_back(tried.error().message);
    }
  }
  if (working.empty()) return failure(Status::SystemError, "does not work: " + faults.front());
  for (const std::string& fault : faults) base::warn("{}. Going on without that NIC", fault);
  return narrow(info, working);
}

std::vector<std::string> pciAddressesOf(const ProviderInfo& info) {
  std::vector<std::string> addresses;
  addresses.reserve(info.nics.size());
  for (const NicInfo& nic : info.nics) addresses.push_back(nic.pciAddress);
  return addresses;
}

void warnOfWrongRoutes(const ProviderInfo& info, const Interfaces& interfaces) {
  if (!info.quirks.kernelSockets) return;
  for (const NicInfo& nicInfo : info.nics) {
    const std::string warning =
        topo::checkRoute(nicInfo.nic.name, {nicInfo.nic.ip, nicInfo.nic.prefixBits}, interfaces);
    if (!warning.empty()) base::warn("{}", warning);
  }
}

class ChosenProvider final : public Provider {
 public:
  explicit ChosenProvider(const Library& library) : libraryVersion_(library.versionText()) {}

  Result<void> addDevices(const ProviderInfo& info, const Hints& hints, const Interfaces& interfaces) {
    // Only writes are striped. Without them, NCCL spreads its channels over devices of one NIC each.
    const size_t perDevice = hints.bulkCaps != BulkCaps::Tags && info.traits.hasWrites ? hints.nicsPerDevice : 1;
    // On tcp, interfaces beyond the first kMaxNics of a group are used only if the user named them.
    const bool usesAll = !info.quirks.kernelSockets || topo::NameFilter(hints.nics.interfaceList()).isAllowList();
    const std::vector<std::string> addresses = pciAddressesOf(info);
    if (std::any_of(addresses.begin(), addresses.end(), topo::isPciAddress)) pciTree_ = topo::readPciTree();
    const auto dataPath = info.quirks.kernelSockets ? topo::DataPath::ThroughCpu : topo::DataPath::Direct;
    for (const topo::NicGroup& group : topo::groupByNearestGpu(addresses, pciTree_, dataPath)) {
      for (size_t first = 0; first < group.size() && (first < fabric::kMaxNics || usesAll); first += perDevice) {
        const auto nics = std::span(group).subspan(first, std::min(perDevice, group.size() - first));
        WEFT_TRY(addDevice(narrow(info, nics), hints, interfaces));
      }
    }
    return {};
  }

  [[nodiscard]] const std::string& libraryVersion() const override { return libraryVersion_; }
  [[nodiscard]] const fabric::Traits& traits() const override { return infos_.front().traits; }
  [[nodiscard]] std::span<const DeviceInfo> devices() const override { return devices_; }
  [[nodiscard]] std::span<const topo::DeviceLocation> locations() const override { return locations_; }
  [[nodiscard]] const topo::PciTree& pciTree() const override { return pciTree_; }

  [[nodiscard]] Result<std::unique_ptr<fabric::Domain>> openDomain(size_t device,
                                                                   WaitObject waitObject) const override {
    if (device >= infos_.size()) return fail(Status::InvalidArgument, "there is no device {}", device);
    return ofi::openDomain(infos_[device], waitObject);
  }

  [[nodiscard]] std::string gpuObstacle() const override {
    return base::format("provider {} {}", traits().provider, infos_.front().gpuObstacle);
  }
  [[nodiscard]] Result<void> tryGpuMemory(size_t device, const Memory& memory) const override {
    return ofi::tryGpuMemory(infos_.at(device), memory);
  }

 private:
  Result<void> addDevice(ProviderInfo info, const Hints& hints, const Interfaces& interfaces) {
    warnOfWrongRoutes(info, interfaces);
    DeviceInfo device{info.nics.front().nic.name, {}, {}, topo::pciPath(info.nics.front().pciAddress), 0};
    for (const NicInfo& nicInfo : info.nics) {
      device.nics.push_back(nicInfo.nic);
      device.speedMbps += nicInfo.nic.speedMbps;
      if (nicInfo.hasIp()) device.bootstrapInterfaces.push_back(nicInfo.nic);
    }
    if (device.bootstrapInterfaces.empty()) {
      const auto chosen = topo::chooseInterfaces(interfaces, {"", hints.nics.socketIfname, hints.nics.family});
      if (!chosen) {
        return fail(Status::SystemError, "{} needs TCP to set up connections, but {}", info.traits.provider,
                    chosen.error().message);
      }
      for (const topo::ChosenInterface& interface : *chosen) device.bootstrapInterfaces.push_back(toNic(interface));
      device.bootstrapInterfaces.resize(std::min(chosen->size(), fabric::kMaxNics));
    }
    locations_.push_back({pciAddressesOf(info), device.speedMbps});
    devices_.push_back(std::move(device));
    infos_.push_back(std::move(info));
    return {};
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
  std::vector<std::string> faults;
  for (const Candidate& candidate : rankProviders(asked.provider)) {
    Hints hints = asked;
    if (asked.tagsOnEfa && candidate.quirks.efaOptions) hints.bulkCaps = BulkCaps::Tags;
    const Result<ProviderInfo> listed = queryProvider(library, candidate, hints, interfaces);
    const Result<ProviderInfo> info = listed ? withoutBrokenNics(*listed) : listed;
    if (!info) {
      rejections.add(candidate.name, info.error().message);
      if (listed) faults.push_back(candidate.name + " " + info.error().message);
      continue;
    }
    auto provider = std::make_unique<ChosenProvider>(library);
    WEFT_TRY(provider->addDevices(*info, hints, interfaces));
    for (const std::string& fault : faults) base::warn("falling back to {}, as {}", candidate.name, fault);
    if (hasRxm(candidate.name)) {
      base::warn("provider {} can crash the process when a communicator is aborted or a peer exits. Unset FI_PROVIDER",
                 candidate.name);
    }
    return provider;
  }
  return failure(Status::SystemError, explainNoProvider(library, asked, rejections));
}

}  // namespace weft::ofi
