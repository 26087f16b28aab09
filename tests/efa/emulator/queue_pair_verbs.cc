// The life of an SRD queue pair.
#include <bit>

#include "efa/emulator/engine.h"
#include "efa/emulator/settings.h"
#include "efa/emulator/verbs.h"

namespace weft::efa {
namespace {

uint32_t sendDepthFor(const ibv_qp_cap& limits) { return std::bit_ceil(std::max(limits.max_send_wr, 32U)); }

bool fitsDevice(const ibv_qp_cap& limits) {
  return limits.max_send_wr <= kMaxSends && limits.max_send_sge <= kSendSegments && limits.max_recv_sge > 0 &&
         limits.max_recv_sge <= kReceiveSegments && limits.max_inline_data <= kInlineBytes &&
         limits.max_recv_wr <= kMaxReceiveDescriptors / limits.max_recv_sge;
}

bool modelSupports(const ibv_qp_init_attr_ex& attributes, const dv::QueuePairOptions& options) {
  constexpr uint64_t kWrites = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
  const Model& model = settings().model;
  return (model.hasWrites || (attributes.send_ops_flags & kWrites) == 0) &&
         (model.hasReads || (attributes.send_ops_flags & IBV_QP_EX_WITH_RDMA_READ) == 0) &&
         (options.flags & ~(model.hasUnsolicitedWrites ? dv::kTakesUnsolicitedWrites : 0)) == 0;
}

// Returns the number of the queue pair.
std::optional<uint32_t> openReceiveQueue(Nic& nic, const ibv_qp_init_attr_ex& attributes,
                                         const dv::QueuePairOptions& options) {
  const FabricLock lock;
  const std::optional number = findFree(nic.receiveQueues);
  if (!number) return std::nullopt;
  ReceiveQueue& receives = nic.receiveQueues[*number];
  receives.owner = getpid();
  receives.domain = attributes.pd->handle;
  receives.completionRing = attributes.recv_cq->handle;
  receives.depth = std::bit_ceil(attributes.cap.max_recv_wr * attributes.cap.max_recv_sge);
  receives.doorbell = receives.taken = 0;
  receives.isReady = false;
  receives.takesUnsolicitedWrites = (options.flags & dv::kTakesUnsolicitedWrites) != 0;
  ++receives.uses;
  return number;
}

}  // namespace

RequestIds::RequestIds(uint32_t depth, uint16_t generation)
    : first_(static_cast<uint16_t>(generation * std::bit_ceil(depth))), callersIds_(depth) {
  for (uint32_t index = depth; index-- > 0;) free_.push_back(static_cast<uint16_t>(first_ + index));
}

uint16_t RequestIds::take(uint64_t callersId) {
  const uint16_t id = free_.back();
  free_.pop_back();
  callersIds_[static_cast<uint16_t>(id - first_)] = callersId;
  return id;
}

std::optional<uint64_t> RequestIds::lookUp(uint16_t id) const {
  const auto index = static_cast<uint16_t>(id - first_);
  return index < callersIds_.size() ? std::optional(callersIds_[index]) : std::nullopt;
}

QueuePair::QueuePair(Nic& nic, uint16_t number, const ibv_qp_init_attr_ex& attributes)
    : ibv_qp_ex{},
      limits(attributes.cap),
      allowedOperations(attributes.send_ops_flags | IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM),
      receives(nic.receiveQueues[number]),
      sends(nic, number, CompletionQueue::of(attributes.send_cq).ring, sendDepthFor(limits)),
      receiveIds(receives.depth / limits.max_recv_sge, receives.uses),
      sendIds(sendDepthFor(limits), receives.uses) {
  qp_base.context = attributes.pd->context;
  qp_base.qp_context = attributes.qp_context;
  qp_base.pd = attributes.pd;
  qp_base.send_cq = attributes.send_cq;
  qp_base.recv_cq = attributes.recv_cq;
  qp_base.qp_num = number;
  qp_base.qp_type = IBV_QPT_DRIVER;
  installPosting(*this);
}

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

WEFT_EFA_EXPORT ibv_qp* ibv_create_qp(ibv_pd*, ibv_qp_init_attr*) { return failWith(EOPNOTSUPP); }

WEFT_EFA_EXPORT ibv_qp* efadv_create_qp_ex(ibv_context* context, ibv_qp_init_attr_ex* attributes,
                                           dv::QueuePairOptions* options, uint32_t) {
  if (!modelSupports(*attributes, *options)) return failWith(EOPNOTSUPP);
  if (!fitsDevice(attributes->cap)) return failWith(EINVAL);
  Nic& nic = nicOf(context);
  const std::optional number = openReceiveQueue(nic, *attributes, *options);
  if (!number) return failWith(ENOMEM);
  auto* queuePair = new QueuePair(nic, static_cast<uint16_t>(*number), *attributes);
  for (ibv_cq* cq : {attributes->send_cq, attributes->recv_cq}) CompletionQueue::of(cq).queuePairs[*number] = queuePair;
  Engine::instance().add(queuePair->sends);
  return &queuePair->qp_base;
}

WEFT_EFA_EXPORT ibv_qp_ex* ibv_qp_to_qp_ex(ibv_qp* qp) { return &QueuePair::of(qp); }

// The caller then writes the rings itself.
WEFT_EFA_EXPORT int efadv_query_qp_wqs(ibv_qp* qp, void* sendsOut, void* receivesOut, uint32_t size) {
  constexpr uint32_t kSendBatch = 16;
  SendQueue& sends = QueuePair::of(qp).sends;
  ReceiveQueue& receives = QueuePair::of(qp).receives;
  const auto sendDepth = static_cast<uint32_t>(sends.ring.size());
  dv::copyOut(dv::Ring{0, sends.ring.data(), sizeof(SendDescriptor), sendDepth, &sends.doorbell, kSendBatch}, sendsOut,
              size);
  dv::copyOut(dv::Ring{0, receives.descriptors.data(), sizeof(ReceiveDescriptor), receives.depth, &receives.doorbell,
                       receives.depth},
              receivesOut, size);
  sends.isPolled = true;
  Engine::instance().wake();
  return 0;
}

// Newer than Debian 12's headers: a flag that asks for capabilities, and the one that EFA may have.
WEFT_EFA_EXPORT int ibv_query_qp_data_in_order(ibv_qp*, ibv_wr_opcode, uint32_t flags) {
  constexpr uint32_t kReturnCapabilities = 1 << 0;
  constexpr int kAligned128Bytes = 1 << 1;
  return (flags & kReturnCapabilities) != 0 && settings().model.keeps128BytesInOrder ? kAligned128Bytes : 0;
}

WEFT_EFA_EXPORT int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attributes, int mask) {
  const FabricLock lock;
  QueuePair& queuePair = QueuePair::of(qp);
  if ((mask & IBV_QP_QKEY) != 0) queuePair.receives.qkey = attributes->qkey;
  if ((mask & IBV_QP_RNR_RETRY) != 0) queuePair.sends.initiator.rnrRetries = attributes->rnr_retry;
  if ((mask & IBV_QP_STATE) != 0) qp->state = attributes->qp_state;
  queuePair.receives.isReady = qp->state == IBV_QPS_RTR || qp->state == IBV_QPS_RTS;
  return 0;
}

WEFT_EFA_EXPORT int ibv_destroy_qp(ibv_qp* qp) {
  QueuePair& queuePair = QueuePair::of(qp);
  if (isInherited(queuePair.receives)) return 0;
  Engine::instance().remove(queuePair.sends);
  const FabricLock lock;
  if (settings().flushesSends) queuePair.sends.flush();
  queuePair.receives.owner = 0;
  for (ibv_cq* cq : {qp->send_cq, qp->recv_cq}) CompletionQueue::of(cq).queuePairs[qp->qp_num] = nullptr;
  delete &queuePair;
  return 0;
}

// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

}  // namespace weft::efa
