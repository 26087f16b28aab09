// Listing, opening and querying devices. There is one on each interface named rail*, or else on loopback.
#include <ifaddrs.h>

#include <cstdio>
#include <deque>
#include <map>
#include <string>

#include "efa/emulator/settings.h"
#include "efa/emulator/verbs.h"

#undef ibv_query_port

namespace weft::efa {
namespace {

std::vector<std::pair<std::string, in_addr_t>> findInterfaces() {
  std::map<std::string, in_addr_t> found;
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) die("cannot list the interfaces");
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != AF_INET) continue;
    if (!std::string_view(entry->ifa_name).starts_with("rail")) continue;
    found.emplace(entry->ifa_name, reinterpret_cast<const sockaddr_in*>(entry->ifa_addr)->sin_addr.s_addr);
  }
  freeifaddrs(list);
  if (found.empty()) found.emplace("lo", htonl(INADDR_LOOPBACK));
  return {found.begin(), found.end()};
}

// A device has the name of its interface, so that tests find it in warnings. More devices than interfaces take turns.
std::vector<ibv_device*> makeDevices() {
  static auto& devices = *new std::deque<Device>;  // they outlive their list, and libfabric's exit handlers
  const std::vector interfaces = findInterfaces();
  const std::string sysfs = environmentVariable("SYSFS_PATH");
  std::vector<ibv_device*> made;
  const FabricLock lock;
  for (size_t index = 0; index < (settings().nics != 0 ? settings().nics : interfaces.size()); ++index) {
    const auto& [interface, address] = interfaces[index % interfaces.size()];
    const auto ordinal = static_cast<uint8_t>(index / interfaces.size());
    Device& device = devices.emplace_back();
    device.nic = &fabric().nicAt(address, ordinal);
    device.node_type = IBV_NODE_UNSPECIFIED;
    device.transport_type = IBV_TRANSPORT_UNSPECIFIED;
    const std::string name = ordinal == 0 ? interface : interface + "_" + std::to_string(ordinal);
    name.copy(device.name, sizeof device.name - 1);
    std::snprintf(device.dev_name, sizeof device.dev_name, "uverbs%zu", index);
    std::snprintf(device.ibdev_path, sizeof device.ibdev_path, "%s/class/infiniband/efa_%zu", sysfs.c_str(), index);
    made.push_back(&device);
  }
  return made;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

WEFT_EFA_EXPORT ibv_device** ibv_get_device_list(int* count) {
  const std::vector devices = makeDevices();
  auto* list = new ibv_device*[devices.size() + 1]();
  std::ranges::copy(devices, list);
  if (count != nullptr) *count = static_cast<int>(devices.size());
  return list;
}

WEFT_EFA_EXPORT void ibv_free_device_list(ibv_device** list) { delete[] list; }

WEFT_EFA_EXPORT const char* ibv_get_device_name(ibv_device* device) { return device->name; }

WEFT_EFA_EXPORT int ibv_fork_init() { return 0; }

WEFT_EFA_EXPORT ibv_fork_status ibv_is_fork_initialized() { return IBV_FORK_UNNEEDED; }

WEFT_EFA_EXPORT ibv_context* ibv_open_device(ibv_device* device) {
  auto* extended = new verbs_context{};
  extended->sz = sizeof *extended;
  ibv_context& context = extended->context;
  context.device = device;
  context.abi_compat = __VERBS_ABI_IS_EXTENDED;
  context.cmd_fd = context.async_fd = -1;
  context.num_comp_vectors = 1;
  installPosting(context);
  return &context;
}

WEFT_EFA_EXPORT int ibv_close_device(ibv_context* context) {
  delete verbs_get_ctx(context);
  return 0;
}

WEFT_EFA_EXPORT int ibv_query_device(ibv_context*, ibv_device_attr* out) {
  *out = {};
  std::strcpy(out->fw_ver, "0.0.0.0");
  out->vendor_id = 0x1d0f;
  out->vendor_part_id = out->hw_ver = settings().model.partId;
  out->phys_port_cnt = 1;
  out->max_pkeys = 1;
  out->max_mr_size = uint64_t{192} << 30;
  out->page_size_cap = 0xfffff000;
  out->max_qp = kMaxQueuePairs;
  out->max_qp_wr = kMaxSends;
  out->max_sge = kSendSegments;
  out->max_sge_rd = 1;
  out->max_cq = kMaxCompletionRings;
  out->max_cqe = kMaxCompletions;
  out->max_mr = kMaxRegions;
  out->max_pd = kMaxDomains;
  out->max_ah = 1024;
  return 0;
}

WEFT_EFA_EXPORT int efadv_query_device(ibv_context*, void* out, uint32_t size) {
  const Model& model = settings().model;
  const dv::DeviceAttributes attributes{
      .sendDepth = kMaxSends,
      .receiveDepth = kMaxReceiveDescriptors,
      .sendSegments = kSendSegments,
      .receiveSegments = kReceiveSegments,
      .inlineBytes = kInlineBytes,
      .extendedInlineBytes = kInlineBytes,
      .capabilities = dv::kHasRnrRetry | dv::kReportsSenders | (model.hasReads ? dv::kHasReads : 0) |
                      (model.hasWrites ? dv::kHasWrites : 0) |
                      (model.hasUnsolicitedWrites ? dv::kHasUnsolicitedWrites : 0),
      .maxRdmaBytes = model.hasReads ? kMaxRdmaBytes : 0,
  };
  dv::copyOut(attributes, out, size);
  return 0;
}

// The inline function that calls this has cleared the structure.
WEFT_EFA_EXPORT int ibv_query_port(ibv_context*, uint8_t, _compat_ibv_port_attr* out) {
  auto& port = *reinterpret_cast<ibv_port_attr*>(out);
  port.state = IBV_PORT_ACTIVE;
  port.phys_state = 5;  // link up
  port.max_mtu = port.active_mtu = IBV_MTU_4096;
  port.max_msg_sz = kMtu;
  port.gid_tbl_len = 1;
  port.pkey_tbl_len = 1;
  port.active_width = 2;   // four lanes
  port.active_speed = 32;  // of 25 Gbit/s
  return 0;
}

WEFT_EFA_EXPORT int ibv_query_gid(ibv_context* context, uint8_t, int, ibv_gid* gid) {
  std::ranges::copy(nicOf(context).gid, gid->raw);
  return 0;
}

WEFT_EFA_EXPORT int ibv_query_pkey(ibv_context*, uint8_t, int, __be16* key) {
  *key = 0xffff;
  return 0;
}

// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

}  // namespace weft::efa
