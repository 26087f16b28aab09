// The provider's entry point, and its answer to fi_getinfo.
#include <arpa/inet.h>
#include <ifaddrs.h>
#include <rdma/fi_errno.h>
#include <rdma/providers/fi_prov.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <string>

#include "standin/provider/cxi_release.h"
#include "standin/provider/domain.h"

namespace weft::standin {
namespace {

struct Adapter {
  std::string name;
  uint32_t ip;
};

// The interfaces named rail*, which only tests make. Failing that, loopback: once, or $STANDIN_NICS times.
std::vector<Adapter> findAdapters() {
  std::vector<Adapter> adapters;
  if (ifaddrs* list = nullptr; getifaddrs(&list) == 0) {
    for (const ifaddrs* it = list; it != nullptr; it = it->ifa_next) {
      if (it->ifa_addr == nullptr || it->ifa_addr->sa_family != AF_INET) continue;
      const uint32_t ip = reinterpret_cast<const sockaddr_in*>(it->ifa_addr)->sin_addr.s_addr;
      if (std::string_view(it->ifa_name).starts_with("rail")) adapters.push_back({it->ifa_name, ip});
    }
    freeifaddrs(list);
  }
  if (!adapters.empty()) return adapters;
  const char* count = std::getenv("STANDIN_NICS");
  if (count == nullptr) return {{"lo", htonl(INADDR_LOOPBACK)}};
  for (int i = 0; i < std::atoi(count); ++i) adapters.push_back({"lo" + std::to_string(i), htonl(INADDR_LOOPBACK)});
  return adapters;
}

// Adapter "loN" sits at the Nth address in $STANDIN_PCI, which has a space after each.
fi_bus_attr busOf(const std::string& adapter) {
  constexpr size_t kStride = sizeof "0000:00:00.0";
  const char* list = std::getenv("STANDIN_PCI");
  const size_t at = adapter.starts_with("lo") ? std::strtoul(&adapter[2], nullptr, 10) * kStride : SIZE_MAX;
  if (list == nullptr || at >= std::strlen(list)) return {};
  const auto field = [&](size_t offset) { return static_cast<uint8_t>(std::strtoul(list + at + offset, nullptr, 16)); };
  return {FI_BUS_PCI, {{0, field(5), field(8), field(11)}}};
}

// libfabric calls the provider to copy and free a fid_nic.
struct NicAttributes : fid_nic {
  NicAttributes(std::string adapter, size_t mtu) : fid_nic{}, name(std::move(adapter)) {
    static fi_ops calls = objectCalls(close, nullptr, duplicate);
    fid = {FI_CLASS_NIC, nullptr, &calls};
    device.name = name.data();
    link = {nullptr, mtu, 100'000'000'000, FI_LINK_UP, nullptr};
    bus = busOf(name);
    device_attr = &device;
    bus_attr = &bus;
    link_attr = &link;
  }
  static int close(struct fid* handle) {
    delete &as<NicAttributes>(handle);
    return 0;
  }
  static int duplicate(struct fid* handle, int command, void* made) {
    if (command != FI_DUP) return -FI_ENOSYS;
    const auto& original = as<NicAttributes>(handle);
    *static_cast<fid_nic**>(made) = new NicAttributes(original.name, original.link.mtu);
    return 0;
  }

  std::string name;
  fi_device_attr device{};
  fi_bus_attr bus{};
  fi_link_attr link{};
};

// As in libfabric, the modes of registration do not matter to a caller that never has to register.
int neededMrMode(const Personality& personality, uint64_t caps) {
  const bool registers = (caps & FI_RMA) != 0 || (personality.neededMrMode & FI_MR_LOCAL) != 0;
  const bool needsGpuDescriptors = (caps & FI_HMEM) != 0 && personality.isEfa();
  return (registers ? personality.neededMrMode : 0) | (needsGpuDescriptors ? FI_MR_HMEM : 0);
}

bool suits(const Personality& personality, const fi_info& hints) {
  const char* fabric = hints.fabric_attr->name;
  return (hints.caps & ~personality.allCaps()) == 0 && (personality.neededMode & ~hints.mode) == 0 &&
         (neededMrMode(personality, hints.caps) & ~hints.domain_attr->mr_mode) == 0 &&
         hints.ep_attr->type == FI_EP_RDM && hints.src_addr == nullptr && hints.tx_attr->msg_order == 0 &&
         hints.domain_attr->cq_data_size <= personality.dataBytes &&
         (fabric == nullptr || personality.fabric == fabric);
}

fi_info* entryFor(const Personality& personality, const Adapter& adapter, const fi_info& hints) {
  constexpr size_t kMtu = 8928;
  fi_info* info = fi_allocinfo();
  info->caps = info->tx_attr->caps = info->rx_attr->caps = hints.caps;
  info->mode = info->rx_attr->mode = personality.neededMode | (personality.optionalMode & hints.mode);
  info->addr_format = personality.isEfa() ? FI_ADDR_EFA : FI_ADDR_CXI;
  info->src_addrlen = personality.addressBytes;
  info->src_addr = std::memcpy(std::calloc(1, personality.addressBytes), &adapter.ip, sizeof adapter.ip);
  info->tx_attr->size = info->rx_attr->size = kQueueDepth;
  info->tx_attr->inject_size = personality.injectBytes;
  info->ep_attr->type = FI_EP_RDM;
  // With RMA, efa-direct gives the larger of its two limits.
  info->ep_attr->max_msg_size = (hints.caps & FI_RMA) != 0 ? personality.maxRmaBytes : personality.maxSendBytes;
  info->fabric_attr->name = strdup(std::string(personality.fabric).c_str());
  info->nic = new NicAttributes(adapter.name, kMtu);

  fi_domain_attr& domain = *info->domain_attr;
  domain.name = strdup((adapter.name + (personality.isEfa() ? "-rdm" : "")).c_str());
  domain.threading = hints.domain_attr->threading == FI_THREAD_COMPLETION ? FI_THREAD_COMPLETION : FI_THREAD_DOMAIN;
  domain.mr_mode = neededMrMode(personality, hints.caps) | (personality.optionalMrMode & hints.domain_attr->mr_mode);
  domain.mr_key_size = personality.keyBytes;
  domain.cq_data_size = personality.dataBytes;
  return info;
}

int getInfo(uint32_t /*version*/, const char* /*node*/, const char* /*service*/, uint64_t /*flags*/,
            const fi_info* hints, fi_info** list) {
  *list = nullptr;
  fi_info** end = list;
  for (const Personality& personality : personalities()) {
    if (hints == nullptr || !suits(personality, *hints)) continue;
    for (const Adapter& adapter : findAdapters()) {
      *end = entryFor(personality, adapter, *hints);
      end = &(*end)->next;
    }
  }
  return *list != nullptr ? 0 : -FI_ENODATA;
}

}  // namespace
}  // namespace weft::standin

// NOLINTNEXTLINE(readability-identifier-naming): libfabric looks for this name
extern "C" __attribute__((visibility("default"))) fi_provider* fi_prov_ini() {
  using namespace weft::standin;
  constexpr uint32_t kAboveAnyRelease = FI_VERSION(9900, 0);  // a provider of libfabric 1.22 has the version 122
  static fi_provider provider{kAboveAnyRelease, kAboveAnyRelease, {}, nullptr, getInfo, openFabric, nullptr};
  const std::vector<Personality> all = personalities();
  if (all.empty()) return nullptr;
  provider.name = all.front().provider.data();
  if (!all.front().isEfa()) provider.version = cxiRelease().providerVersion;
  return &provider;
}
