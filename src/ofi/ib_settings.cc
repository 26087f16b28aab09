#include "ofi/ib_settings.h"

#include <algorithm>
#include <climits>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <set>

#include "base/text.h"
#include "ofi/provider_info.h"

namespace weft::ofi {
namespace {

constexpr std::string_view kIbPrefix = "NCCL_IB_";

// Reads variables by the part of their name that follows the prefix, and remembers which it has read.
class IbVariables {
 public:
  IbVariables(const base::Environment& environment, std::vector<std::string>& invalid)
      : environment_(environment), invalid_(invalid) {}

  std::string text(std::string_view name) {
    return std::string(base::lookUp(environment_, *known_.insert(base::format("{}{}", kIbPrefix, name)).first));
  }

  // In any base, as NCCL reads it. A negative number is NCCL's way to say "unset".
  std::optional<unsigned> number(std::string_view name, unsigned least, unsigned most) {
    const std::string value = text(name);
    if (value.empty()) return std::nullopt;
    char* end = nullptr;
    const long long number = std::strtoll(value.c_str(), &end, 0);
    if (*end == '\0' && number >= least && number <= most) return static_cast<unsigned>(number);
    if (*end != '\0' || number >= 0) refuse(name, base::format("a number from {} to {}", least, most));
    return std::nullopt;
  }

  base::IpAddress::Family family(std::string_view name) {
    const std::string value = base::lowercase(text(name));
    if (value == "af_inet") return base::IpAddress::Family::V4;
    if (value == "af_inet6") return base::IpAddress::Family::V6;
    if (!value.empty()) refuse(name, "AF_INET or AF_INET6");
    return base::IpAddress::Family::None;
  }

  [[nodiscard]] std::vector<std::string> unread() const {
    std::vector<std::string> names;
    for (const auto& [name, value] : environment_) {
      if (name.starts_with(kIbPrefix) && !known_.contains(name) && !base::trim(value).empty()) names.push_back(name);
    }
    return names;
  }

 private:
  void refuse(std::string_view name, std::string_view expected) {
    invalid_.push_back(
        base::format("{}{}={} is ignored, as it is not {}", kIbPrefix, name, base::printable(text(name)), expected));
  }

  const base::Environment& environment_;
  std::vector<std::string>& invalid_;
  std::set<std::string> known_;
};

// The names of the NICs of that link layer for which `isWrong` holds.
template <class IsWrong>
std::string nicsWhere(std::span<const NicInfo> nics, topo::LinkLayer linkLayer, IsWrong isWrong) {
  std::vector<std::string> names;
  for (const NicInfo& nic : nics) {
    if (nic.linkLayer == linkLayer && isWrong(nic)) names.push_back(nic.nic.name);
  }
  return base::join(names);
}

std::string configfsCommand(std::string_view value, std::string_view file) {
  return base::format("mkdir -p /sys/kernel/config/rdma_cm/NIC; echo {} >/sys/kernel/config/rdma_cm/NIC/ports/1/{}",
                      value, file);
}

void explainGidIndex(unsigned index, std::span<const NicInfo> nics, const topo::RdmaSysfs& sysfs,
                     std::vector<std::string>& sentences) {
  const auto gidOf = [&](const NicInfo& nic) { return sysfs.gid(nic.nic.name, nic.port, index); };
  const auto isUsed = [&](const NicInfo& nic) {
    const std::optional<topo::RoceGid> gid = gidOf(nic);
    return gid && gid->ip == nic.nic.ip;
  };
  const std::string unused = nicsWhere(nics, topo::LinkLayer::Ethernet, std::not_fn(isUsed));
  if (!unused.empty()) {
    sentences.push_back(base::format(
        "NCCL_IB_GID_INDEX={} has no effect on {}, where that entry is empty, link-local or ruled out. Weft takes "
        "another address there, which WEFT_NICS can choose",
        index, unused));
  }
  const std::string version1 = nicsWhere(nics, topo::LinkLayer::Ethernet, [&](const NicInfo& nic) {
    return isUsed(nic) && gidOf(nic).value_or(topo::RoceGid{}).isVersion1;
  });
  if (version1.empty()) return;
  sentences.push_back(base::format(
      "NCCL_IB_GID_INDEX={} means RoCE v1 on {}, but the host's default applies. To change that, run for each NIC: {}",
      index, version1, configfsCommand("'IB/RoCE v1'", "default_roce_mode")));
}

}  // namespace

IbSettings IbSettings::read(const base::Environment& environment) {
  constexpr unsigned kMostQueuePairs = 128;  // as in NCCL
  IbSettings settings;
  IbVariables variables(environment, settings.invalid);
  settings.hca = variables.text("HCA");
  settings.disable = variables.number("DISABLE", 0, INT_MAX).value_or(0) != 0;
  settings.queuePairs = variables.number("QPS_PER_CONNECTION", 1, kMostQueuePairs).value_or(kDefaultQueuePairs);
  if (const auto on = variables.number("ADAPTIVE_ROUTING", 0, INT_MAX)) settings.adaptiveRouting = *on != 0;
  settings.arThreshold = variables.number("AR_THRESHOLD", 0, UINT_MAX).value_or(kDefaultArThreshold);
  settings.gidIndex = variables.number("GID_INDEX", 0, UINT8_MAX);
  settings.addressRange = variables.text("ADDR_RANGE");
  settings.addressFamily = variables.family("ADDR_FAMILY");
  settings.trafficClass = variables.number("TC", 0, UINT8_MAX);
  settings.serviceLevel = variables.number("SL", 0, 15);
  settings.pkeyIndex = variables.number("PKEY", 0, UINT16_MAX);
  settings.others = variables.unread();
  return settings;
}

size_t IbSettings::splitWritesAbove(topo::LinkLayer linkLayer) const {
  return adaptiveRouting.value_or(linkLayer == topo::LinkLayer::InfiniBand) ? arThreshold : SIZE_MAX;
}

std::string warningAbout(const IbSettings& settings, std::span<const NicInfo> nics, const topo::RdmaSysfs& sysfs) {
  std::vector<std::string> sentences = settings.invalid;
  const bool hasInfiniBand = std::ranges::count(nics, topo::LinkLayer::InfiniBand, &NicInfo::linkLayer) > 0;
  if (const std::optional<unsigned> wanted = settings.trafficClass) {
    const std::string wrong = nicsWhere(nics, topo::LinkLayer::Ethernet, [&](const NicInfo& nic) {
      return sysfs.roceTrafficClass(nic.nic.name, nic.port).value_or(0) != *wanted;
    });
    if (!wrong.empty()) {
      sentences.push_back(base::format(
          "NCCL_IB_TC={} has no effect on {}, as libfabric cannot pass it on. For the same effect, run as root on "
          "every host, for each NIC: {}",
          *wanted, wrong, configfsCommand(std::to_string(*wanted), "default_roce_tos")));
    }
  }
  if (const unsigned level = settings.serviceLevel.value_or(0); level != 0) {
    sentences.push_back(base::format(
        "NCCL_IB_SL={} has no effect, as libfabric cannot pass it on. {}", level,
        hasInfiniBand ? "Set the service level in the subnet manager's QoS policy"
                      : "On RoCE the priority follows from default_roce_tos and the VLAN's egress-qos-map"));
  }
  if (const unsigned index = settings.pkeyIndex.value_or(0); index != 0 && hasInfiniBand) {
    sentences.push_back(base::format(
        "NCCL_IB_PKEY={} has no effect. Put the subnet of that partition's IPoIB interfaces in WEFT_NICS", index));
  }
  if (settings.gidIndex) explainGidIndex(*settings.gidIndex, nics, sysfs, sentences);
  return base::join(sentences, ". ");
}

}  // namespace weft::ofi
