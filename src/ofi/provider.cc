#include "ofi/provider.h"

#include <algorithm>

#include "base/log.h"
#include "ofi/domain.h"
#include "ofi/gpu_memory.h"
#include "ofi/offer.h"
#include "topo/grouping.h"
#include "topo/routes.h"

namespace weft::ofi {
namespace {

using Interfaces = std::vector<topo::NetInterface>;

Offer narrow(const Offer& offer, std::span<const size_t> nics) {
  Offer part = offer;
  part.nics.clear();
  for (const size_t nic : nics) part.nics.push_back(offer.nics[nic]);
  return part;
}

// An interface fails when its address is bound. Most adapters fail earlier, and their endpoints are slow to open.
Result<void> tryOut(const Offer& offer, size_t nic) {
  const auto domain = openDomain(narrow(offer, {&nic, 1}), Waiting::Never);
  if (!domain) return failure(domain.error());
  if (!offer.quirks.lightEndpoints && !offer.quirks.connected) return {};
  if (const auto port = (*domain)->openEndpoint(0, {}); !port) return failure(port.error());
  return {};
}

// One NIC that does not open must not take the others with it.
Result<Offer> withoutBrokenNics(const Offer& offer) {
  topo::NicGroup working;
  std::vector<std::string> faults;
  for (size_t nic = 0; nic < offer.nics.size(); ++nic) {
    if (const Result<void> tried = tryOut(offer, nic)) {
      working.push_back(nic);
    } else {
      faults.push_back(tried.error().message);
    }
  }
  if (working.empty()) return failure(Status::SystemError, "does not work: " + faults.front());
  for (const std::string& fault : faults) base::warn("{}. Going on without that NIC", fault);
  return narrow(offer, working);
}

std::vector<std::string> pciAddressesOf(const Offer& offer) {
  std::vector<std::string> addresses;
  addresses.reserve(offer.nics.size());
  for (const OfferedNic& nic : offer.nics) addresses.push_back(nic.pciAddress);
  return addresses;
}

void applyLimits(Offer& offer, const Wishes& wishes) {
  if (!offer.traits.providerPicksKeys) offer.traits.keyBytes = std::min(offer.traits.keyBytes, wishes.keyBytes);
  offer.completionsPerRead = wishes.completionsPerRead;
}

void warnOfDetours(const Offer& offer, const Interfaces& interfaces) {
  if (!offer.quirks.kernelSockets) return;
  for (const OfferedNic& offered : offer.nics) {
    const std::string warning =
        topo::checkRoute(offered.nic.name, {offered.nic.ip, offered.nic.prefixBits}, interfaces);
    if (!warning.empty()) base::warn("{}", warning);
  }
}

class ChosenProvider final : public Provider {
 public:
  explicit ChosenProvider(const Library& library) : libraryVersion_(library.versionText()) {}

  Result<void> addDevices(const Offer& offer, const Wishes& wishes, const Interfaces& interfaces) {
    // Only writes are striped. Without them, NCCL spreads its channels over devices of one NIC each.
    const size_t perDevice = wishes.need != Need::Tags && offer.traits.hasWrites ? wishes.nicsPerDevice : 1;
    // Interfaces beyond a full device are worth another only if the user asked for them.
    const bool usesAll = !offer.quirks.kernelSockets || topo::NameFilter(wishes.nics.interfaceList()).namesItsChoice();
    const std::vector<std::string> addresses = pciAddressesOf(offer);
    if (std::any_of(addresses.begin(), addresses.end(), topo::isPciAddress)) pciTree_ = topo::readPciTree();
    const auto dataPath = offer.quirks.kernelSockets ? topo::DataPath::ThroughCpu : topo::DataPath::Direct;
    for (const topo::NicGroup& group : topo::groupByNearestGpu(addresses, pciTree_, dataPath)) {
      for (size_t first = 0; first < group.size() && (first < fabric::kMaxNics || usesAll); first += perDevice) {
        const auto nics = std::span(group).subspan(first, std::min(perDevice, group.size() - first));
        if (auto added = addDevice(narrow(offer, nics), wishes, interfaces); !added) return added;
      }
    }
    return {};
  }

  [[nodiscard]] const std::string& libraryVersion() const override { return libraryVersion_; }
  [[nodiscard]] const fabric::Traits& traits() const override { return offers_.front().traits; }
  [[nodiscard]] std::span<const Device> devices() const override { return devices_; }
  [[nodiscard]] std::span<const topo::Footprint> footprints() const override { return footprints_; }
  [[nodiscard]] const topo::PciTree& pciTree() const override { return pciTree_; }

  [[nodiscard]] Result<std::unique_ptr<fabric::Domain>> openDomain(size_t device, Waiting waiting) const override {
    if (device >= offers_.size())
      return failure(Status::InvalidArgument, base::format("there is no device {}", device));
    return ofi::openDomain(offers_[device], waiting);
  }

  [[nodiscard]] std::string gpuObstacle() const override {
    return base::format("provider {} {}", traits().provider, offers_.front().gpuObstacle);
  }
  [[nodiscard]] Result<void> tryGpuMemory(size_t device, const Memory& memory) const override {
    return ofi::tryGpuMemory(offers_.at(device), memory);
  }

 private:
  Result<void> addDevice(Offer offer, const Wishes& wishes, const Interfaces& interfaces) {
    applyLimits(offer, wishes);
    warnOfDetours(offer, interfaces);
    Device device{offer.nics.front().nic.name, {}, {}, topo::pciPath(offer.nics.front().pciAddress), 0};
    for (const OfferedNic& offered : offer.nics) {
      device.nics.push_back(offered.nic);
      device.speedMbps += offered.nic.speedMbps;
      if (offered.hasIp()) device.bootstrapInterfaces.push_back(offered.nic);
    }
    if (device.bootstrapInterfaces.empty()) {
      const auto chosen = topo::chooseInterfaces(interfaces, {"", wishes.nics.socketIfname, wishes.nics.family});
      if (!chosen) {
        return failure(Status::SystemError, base::format("{} needs TCP to set up connections, but {}",
                                                         offer.traits.provider, chosen.error().message));
      }
      for (const topo::ChosenInterface& interface : *chosen) device.bootstrapInterfaces.push_back(toNic(interface));
      device.bootstrapInterfaces.resize(std::min(chosen->size(), fabric::kMaxNics));
    }
    footprints_.push_back({pciAddressesOf(offer), device.speedMbps});
    devices_.push_back(std::move(device));
    offers_.push_back(std::move(offer));
    return {};
  }

  std::string libraryVersion_;
  std::vector<Device> devices_;
  topo::PciTree pciTree_;
  std::vector<topo::Footprint> footprints_;
  std::vector<Offer> offers_;  // one per device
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

std::string explainNoProvider(const Library& library, const Wishes& wishes, const Rejections& rejections) {
  std::vector<std::string> reasons = rejections.sentences();
  std::reverse(reasons.begin(), reasons.end());  // the last resort's is the one to mend, and long lines get cut
  if (wishes.provider.empty()) {
    return base::format("no provider of libfabric {} can be used: {}", library.versionText(),
                        base::join(reasons, "; "));
  }
  if (reasons.empty()) reasons.emplace_back("it rules out all that Weft uses unasked");
  if (wishes.provider.find("rxm") != std::string::npos) {
    reasons.emplace_back("rxm can crash, and is used only when named in full, as in \"tcp;ofi_rxm\"");
  }
  return base::format(
      "no provider can be used with FI_PROVIDER={}: {}. libfabric {} offers {}. Change or unset "
      "FI_PROVIDER to try others",
      wishes.provider, base::join(reasons, "; "), library.versionText(), base::join(library.providers()));
}

}  // namespace

Result<std::unique_ptr<Provider>> chooseProvider(const Wishes& asked) {
  const Result<const Library*> library = Library::load();
  if (!library) return failure(library.error());
  const Result<Interfaces> interfaces = topo::readInterfaces();
  if (!interfaces) return failure(interfaces.error());

  Rejections rejections;
  std::vector<std::string> faults;
  for (const Candidate& candidate : rankProviders(asked.provider)) {
    Wishes wishes = asked;
    if (asked.tagsOnEfa && candidate.quirks.efaOptions) wishes.need = Need::Tags;
    const Result<Offer> listed = findOffer(**library, candidate, wishes, *interfaces);
    const Result<Offer> offer = listed ? withoutBrokenNics(*listed) : listed;
    if (!offer) {
      rejections.add(candidate.name, offer.error().message);
      if (listed) faults.push_back(candidate.name + " " + offer.error().message);
      continue;
    }
    auto provider = std::make_unique<ChosenProvider>(**library);
    if (auto added = provider->addDevices(*offer, wishes, *interfaces); !added) return failure(added.error());
    for (const std::string& fault : faults) base::warn("falling back to {}, as {}", candidate.name, fault);
    if (hasRxm(candidate.name)) {
      base::warn("provider {} can crash the process when a communicator is aborted or a peer exits. Unset FI_PROVIDER",
                 candidate.name);
    }
    return provider;
  }
  return failure(Status::SystemError, explainNoProvider(**library, asked, rejections));
}

}  // namespace weft::ofi
