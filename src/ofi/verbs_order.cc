#include "ofi/verbs_order.h"

#if __has_include(<infiniband/verbs.h>)
#include <infiniband/verbs.h>
#define WEFT_HAS_VERBS_HEADER 1
#else
#define WEFT_HAS_VERBS_HEADER 0
#endif

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <memory>
#include <span>
#include <thread>

#include "base/text.h"
#include "base/try.h"

namespace weft::ofi {

OrderQuery findOrderQuery() {
  return reinterpret_cast<int (*)(ibv_qp*, int, uint32_t)>(Library::findInVerbs("ibv_query_qp_data_in_order"));
}

Result<void> learnOrder(ProviderInfo& provider, const std::function<Result<WriteOrder>(const NicInfo&)>& orderOf) {
  using namespace std::chrono_literals;
  WriteOrder weakest = WriteOrder::Bytes128;
  for (const NicInfo& nic : provider.nics) {
    Result<WriteOrder> order = orderOf(nic);
    for (auto pause = 10ms; !order && pause < 500ms; pause *= 3) {
      std::this_thread::sleep_for(pause);
      order = orderOf(nic);
    }
    if (!order) {
      provider.warnings.push_back(base::format(
          "cannot ask {} whether it writes in order ({}), so NCCL's LL and LL128 protocols stay off. Hosts that have "
          "them on will refuse this one, unless all set NCCL_PROTO=Simple",
          nic.nic.name, order.error().message));
      return fail(Status::SystemError, "{} cannot be asked", nic.nic.name);
    }
    if (*order == WriteOrder::None)
      return fail(Status::SystemError, "{} does not promise to write in order", nic.nic.name);
    weakest = std::min(weakest, *order);
  }
  provider.traits.landsWholeWords = true;
  provider.traits.tearsWordsOnGpus = false;
  if (weakest == WriteOrder::Words)
    return failure(Status::SystemError, "this host's CPU does not keep the NICs' order");
  provider.traits.landsInOrder128 = true;
  return {};
}

#if WEFT_HAS_VERBS_HEADER
namespace {

// All of these are older than the query, so a libibverbs that has the query has them.
#define WEFT_VERBS(function) reinterpret_cast<decltype(&(function))>(Library::findInVerbs(#function))

template <class Object>
using VerbsObject = std::unique_ptr<Object, int (*)(Object*)>;

template <class Object>
Result<VerbsObject<Object>> ownVerbsObject(std::string_view call, Object* object, int (*destroy)(Object*)) {
  if (object == nullptr) return failure(callFailed(call, errno));
  return VerbsObject<Object>(object, destroy);
}

Result<VerbsObject<ibv_context>> openVerbsDevice(const std::string& name) {
  int count = 0;
  const std::unique_ptr<ibv_device*, void (*)(ibv_device**)> list(WEFT_VERBS(ibv_get_device_list)(&count),
                                                                  WEFT_VERBS(ibv_free_device_list));
  for (ibv_device* device : std::span(list.get(), list ? static_cast<size_t>(count) : 0)) {
    if (name != device->name) continue;
    return ownVerbsObject("ibv_open_device", WEFT_VERBS(ibv_open_device)(device), WEFT_VERBS(ibv_close_device));
  }
  return failure(Status::SystemError, "rdma-core does not list it");
}

bool isGidOf(const ibv_gid& gid, const base::IpAddress& ip) {
  decltype(ip.bytes) bytes = ip.bytes;
  if (ip.family == base::IpAddress::Family::V4) {
    bytes = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, ip.bytes[0], ip.bytes[1], ip.bytes[2], ip.bytes[3]};
  }
  return std::ranges::equal(gid.raw, bytes);
}

// The port's own address: its LID on InfiniBand, and on RoCE the GID of the NIC's IP address.
Result<ibv_ah_attr> pathToItself(ibv_context* context, const NicInfo& nic) {
  ibv_ah_attr path{};
  path.port_num = static_cast<uint8_t>(nic.port);
  ibv_port_attr port{};
  WEFT_TRY(checkedCall("ibv_query_port", [&] {
    return WEFT_VERBS(ibv_query_port)(context, path.port_num, reinterpret_cast<_compat_ibv_port_attr*>(&port));
  }));
  const bool isRoce = port.link_layer == IBV_LINK_LAYER_ETHERNET;
  path.dlid = port.lid;
  path.is_global = isRoce || (port.flags & IBV_QPF_GRH_REQUIRED) != 0 ? 1 : 0;
  path.grh.hop_limit = 1;
  for (int index = 0; index < std::min(port.gid_tbl_len, UINT8_MAX + 1); ++index) {
    path.grh.sgid_index = static_cast<uint8_t>(index);
    if (WEFT_VERBS(ibv_query_gid)(context, path.port_num, index, &path.grh.dgid) != 0) continue;
    if (!isRoce || isGidOf(path.grh.dgid, nic.nic.ip)) return path;
  }
  return failure(Status::SystemError, "its address has no GID");
}

// mlx5 answers only for a queue pair that is ready to send.
Result<void> connectToItself(ibv_qp* queuePair, const ibv_ah_attr& path) {
  ibv_qp_attr attributes{};
  attributes.port_num = path.port_num;
  attributes.qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
  attributes.ah_attr = path;
  attributes.path_mtu = IBV_MTU_1024;
  attributes.dest_qp_num = queuePair->qp_num;
  attributes.max_rd_atomic = attributes.max_dest_rd_atomic = 1;
  const auto enter = [&](ibv_qp_state state, int fields) {
    attributes.qp_state = state;
    return checkedCall("ibv_modify_qp",
                       [&] { return WEFT_VERBS(ibv_modify_qp)(queuePair, &attributes, IBV_QP_STATE | fields); });
  };
  WEFT_TRY(enter(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
  WEFT_TRY(enter(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                  IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
  return enter(IBV_QPS_RTS,
               IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC);
}

// Without flags the question is about whole messages. Newer releases can also be asked about 128 bytes, and about the
// NIC alone, since on Arm they otherwise say no. Older ones answer 0 to a flag that they do not know.
WriteOrder promisedOrder(const OrderQuery& query, ibv_qp* queuePair, ibv_wr_opcode opcode) {
  constexpr uint32_t kReturnCaps = 1 << 0;
  constexpr uint32_t kDeviceOnly = 1 << 1;
  constexpr int kAligned128Bytes = 1 << 1;
  const auto orders128Bytes = [&](uint32_t flags) { return (query(queuePair, opcode, flags) & kAligned128Bytes) != 0; };
  if (query(queuePair, opcode, 0) == 1 || orders128Bytes(kReturnCaps)) return WriteOrder::Bytes128;
  return orders128Bytes(kReturnCaps | kDeviceOnly) ? WriteOrder::Words : WriteOrder::None;
}

Result<WriteOrder> askForOrder(const NicInfo& nic, const OrderQuery& query, bool usesReads) {
  const auto context = WEFT_TRY(openVerbsDevice(nic.nic.name));
  const auto domain =
      WEFT_TRY(ownVerbsObject("ibv_alloc_pd", WEFT_VERBS(ibv_alloc_pd)(context.get()), WEFT_VERBS(ibv_dealloc_pd)));
  const auto queue = WEFT_TRY(ownVerbsObject(
      "ibv_create_cq", WEFT_VERBS(ibv_create_cq)(context.get(), 1, nullptr, nullptr, 0), WEFT_VERBS(ibv_destroy_cq)));
  ibv_qp_init_attr attributes{};
  attributes.send_cq = attributes.recv_cq = queue.get();
  attributes.cap = {1, 1, 1, 1, 0};
  attributes.qp_type = IBV_QPT_RC;
  const auto queuePair = WEFT_TRY(ownVerbsObject("ibv_create_qp", WEFT_VERBS(ibv_create_qp)(domain.get(), &attributes),
                                                 WEFT_VERBS(ibv_destroy_qp)));
  const ibv_ah_attr path = WEFT_TRY(pathToItself(context.get(), nic));
  WEFT_TRY(connectToItself(queuePair.get(), path));
  const WriteOrder ofWrites = promisedOrder(query, queuePair.get(), IBV_WR_RDMA_WRITE);
  return usesReads ? std::min(ofWrites, promisedOrder(query, queuePair.get(), IBV_WR_RDMA_READ)) : ofWrites;
}

#undef WEFT_VERBS

}  // namespace

Result<void> probeVerbsOrder(ProviderInfo& provider, const OrderQuery& query) {
  if (!query) return failure(Status::SystemError, "this rdma-core lacks ibv_query_qp_data_in_order");
  const bool usesReads = provider.traits.hasTags;  // see Rendezvous
  return learnOrder(provider, [&](const NicInfo& nic) { return askForOrder(nic, query, usesReads); });
}

#else

Result<void> probeVerbsOrder(ProviderInfo& /*provider*/, const OrderQuery& /*query*/) {
  return failure(Status::SystemError, "Weft was built without rdma-core's header infiniband/verbs.h");
}

#endif

}  // namespace weft::ofi
