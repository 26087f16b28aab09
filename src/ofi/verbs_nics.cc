#include "ofi/verbs_nics.h"

#include <algorithm>
#include <functional>
#include <map>
#include <tuple>

#include "base/text.h"
#include "base/try.h"
#include "topo/nic_filter.h"

namespace weft::ofi {
namespace {

using topo::LinkLayer;

constexpr std::string_view kNamesForGpus = "libfabric offers it only on NICs with mlx or bnxt_re in their names";
constexpr std::string_view kRenameNics = "Use `rdma dev set NIC name mlx5_N` to rename a ConnectX";

// NICs by name, with their speeds.
class NicSpeeds {
 public:
  template <class Matches>
  NicSpeeds(std::span<const NicInfo> entries, Matches matches) {
    for (const NicInfo& entry : entries) {
      if (matches(entry)) speeds_[entry.nic.name] = entry.nic.speedMbps;
    }
  }

  [[nodiscard]] bool empty() const { return speeds_.empty(); }
  [[nodiscard]] bool has(const NicInfo& entry) const { return speeds_.contains(entry.nic.name); }
  [[nodiscard]] uint64_t total() const {
    uint64_t sum = 0;
    for (const auto& [name, speed] : speeds_) sum += speed;
    return sum;
  }
  [[nodiscard]] uint32_t fastest() const {
    uint32_t most = 0;
    for (const auto& [name, speed] : speeds_) most = std::max(most, speed);
    return most;
  }
  [[nodiscard]] std::string names() const {
    std::vector<std::string> all;
    all.reserve(speeds_.size());
    for (const auto& [name, speed] : speeds_) all.push_back(name);
    return base::join(all);
  }

 private:
  std::map<std::string, uint32_t> speeds_;
};

bool offersGpuMemory(const NicInfo& entry) { return (entry.info->caps & FI_HMEM) != 0; }
bool hasRoutableIp(const NicInfo& entry) { return entry.hasIp() && !entry.nic.ip.isLinkLocal(); }

// libfabric lists every NIC under a native InfiniBand address too, but on RoCE that makes no connection.
Result<void> dropRoceWithoutIp(std::vector<NicInfo>& entries, std::vector<std::string>& warnings) {
  const auto isUseless = [](const NicInfo& entry) { return entry.linkLayer == LinkLayer::Ethernet && !entry.hasIp(); };
  const NicSpeeds usable(entries, std::not_fn(isUseless));
  const NicSpeeds unusable(entries, [&](const NicInfo& entry) { return !usable.has(entry); });
  if (usable.empty()) return fail(Status::SystemError, "finds no IP address on {}, which RoCE needs", unusable.names());
  if (!unusable.empty()) {
    warnings.push_back(
        base::format("going on without {}, as RoCE needs an IP address. Set one, or leave it out with NCCL_IB_HCA",
                     unusable.names()));
  }
  std::erase_if(entries, isUseless);
  return {};
}

// GPU memory is for all NICs or for none. The side with more bandwidth decides.
void settleGpuMemory(std::vector<NicInfo>& entries, std::vector<std::string>& warnings) {
  const NicSpeeds with(entries, offersGpuMemory);
  const NicSpeeds without(entries, [&](const NicInfo& entry) { return !with.has(entry); });
  if (with.empty()) return;
  const bool keepsGpuMemory = with.total() >= without.total();
  std::erase_if(entries, [&](const NicInfo& entry) { return offersGpuMemory(entry) != keepsGpuMemory; });
  if (without.empty()) return;
  warnings.push_back(base::format(
      "{} cannot take GPU memory: {}. So Weft {}. {}, or choose NICs with NCCL_IB_HCA", without.names(), kNamesForGpus,
      keepsGpuMemory ? "uses only " + with.names() : "uses all NICs without GPUDirect", kRenameNics));
}

// An IP address and a native one cannot connect, and any NIC may have to reach any other. Many clusters configure
// IPoIB on one NIC only. So if one of the fastest lacks it, all go without.
bool needsNativeAddresses(std::span<const NicInfo> entries) {
  const NicSpeeds all(entries, [](const NicInfo& entry) { return entry.linkLayer == LinkLayer::InfiniBand; });
  const NicSpeeds withIp(entries, hasRoutableIp);
  const NicSpeeds withoutIp(entries, [&](const NicInfo& entry) { return all.has(entry) && !withIp.has(entry); });
  return !withoutIp.empty() && withoutIp.fastest() == all.fastest();
}

// The least is the best.
auto addressDrawbacks(const NicInfo& entry, bool wantsNative, const IbSettings& settings,
                      const topo::RdmaSysfs& sysfs) {
  using Family = base::IpAddress::Family;
  const base::IpAddress& ip = entry.nic.ip;
  const bool isRoce = entry.linkLayer == LinkLayer::Ethernet;
  const auto gid =
      isRoce && settings.gidIndex ? sysfs.gid(entry.nic.name, entry.port, *settings.gidIndex) : std::nullopt;
  const Family family = isRoce && settings.addressFamily != Family::None ? settings.addressFamily : Family::V4;
  return std::tuple(ip.isLinkLocal(), entry.hasIp() == wantsNative, gid && gid->ip != ip,
                    isRoce && !topo::NicFilter(settings.addressRange).admits({"", ip}), ip.family != family);
}

}  // namespace

Result<void> chooseVerbsEntries(std::vector<NicInfo> entries, const topo::RdmaSysfs& sysfs, ProviderInfo& provider) {
  WEFT_TRY(dropRoceWithoutIp(entries, provider.warnings));
  settleGpuMemory(entries, provider.warnings);
  const bool wantsNative = needsNativeAddresses(entries);
  const auto drawbacks = [&](const NicInfo& entry) { return addressDrawbacks(entry, wantsNative, provider.ib, sysfs); };
  for (NicInfo& entry : entries) {
    const auto twin = std::ranges::find(provider.nics, entry.nic.name, [](const NicInfo& it) { return it.nic.name; });
    if (twin == provider.nics.end()) {
      provider.nics.push_back(std::move(entry));
    } else if (drawbacks(entry) < drawbacks(*twin)) {
      *twin = std::move(entry);
    }
  }
  return {};
}

std::string gpuObstacleInNames(std::span<const NicInfo> nics) {
  const NicSpeeds misnamed(nics, [](const NicInfo& nic) {
    const std::string& name = nic.nic.name;
    return !offersGpuMemory(nic) && name.find("mlx") == std::string::npos && name.find("bnxt_re") == std::string::npos;
  });
  if (misnamed.empty()) return "";
  return base::format("offers no GPU memory (FI_HMEM) on {}: {}. {}", misnamed.names(), kNamesForGpus, kRenameNics);
}

std::vector<topo::NicGroup> groupAlikeNics(std::span<const NicInfo> nics, const topo::PciTree& tree) {
  std::map<LinkLayer, uint64_t> bandwidth;
  std::vector<std::string> places;
  for (const NicInfo& nic : nics) {
    bandwidth[nic.linkLayer] += nic.nic.speedMbps;
    places.push_back(topo::meetingPlace({&nic.pciAddress, 1}, tree));
  }
  const auto rank = [&](size_t nic) {
    const LinkLayer layer = nics[nic].linkLayer;
    return std::tuple(bandwidth[layer], layer == LinkLayer::InfiniBand, nics[nic].nic.speedMbps);
  };

  topo::NicGroup best;
  std::vector<std::string> addresses;
  std::vector<topo::NicGroup> apart;
  for (size_t nic = 0; nic < nics.size(); ++nic) {
    bool hasBetter = false;
    for (size_t other = 0; other < nics.size(); ++other) {
      hasBetter |= places[other] == places[nic] && rank(other) > rank(nic);
    }
    if (hasBetter) {
      apart.push_back({nic});
    } else {
      best.push_back(nic);
      addresses.push_back(nics[nic].pciAddress);
    }
  }
  std::vector<topo::NicGroup> groups = topo::groupByNearestGpu(addresses, tree, topo::DataPath::Direct);
  for (topo::NicGroup& group : groups) {
    for (size_t& nic : group) nic = best[nic];
  }
  std::ranges::stable_sort(apart, {}, [&](const topo::NicGroup& group) { return nics[group.front()].pciAddress; });
  groups.insert(groups.end(), apart.begin(), apart.end());
  return groups;
}

}  // namespace weft::ofi
