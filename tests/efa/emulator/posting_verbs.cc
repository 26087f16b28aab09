// Turning work requests into descriptors, with the checks that rdma-core makes.
#include <span>

#include "efa/emulator/engine.h"
#include "efa/emulator/verbs.h"

namespace weft::efa {
namespace {

void refuseBatch(QueuePair& queuePair, int error) {
  if (queuePair.batchError == 0) queuePair.batchError = error;
}

void startBatch(ibv_qp_ex* qp) {
  QueuePair::of(qp).batch.clear();
  QueuePair::of(qp).batchError = 0;
}

void addRequest(ibv_qp_ex* qp, uint64_t operation, Opcode opcode, std::optional<__be32> immediate = {},
                const Segment& remote = {}) {
  QueuePair& queuePair = QueuePair::of(qp);
  const bool hasOtherFlags = (qp->wr_flags & ~unsigned{IBV_SEND_SIGNALED | IBV_SEND_INLINE}) != 0;
  if (qp->qp_base.state != IBV_QPS_RTS || (queuePair.allowedOperations & operation) == 0 || hasOtherFlags) {
    refuseBatch(queuePair, EINVAL);
  }
  if (queuePair.batch.size() >= queuePair.sendIds.available()) refuseBatch(queuePair, ENOMEM);
  SendDescriptor descriptor{};
  descriptor.opcode = opcode;
  descriptor.hasImmediate = immediate.has_value();
  descriptor.immediate = be32toh(immediate.value_or(0));
  descriptor.segments[0] = remote;
  queuePair.batch.emplace_back(qp->wr_id, descriptor);
}

void setSegments(ibv_qp_ex* qp, size_t count, const ibv_sge* list) {
  QueuePair& queuePair = QueuePair::of(qp);
  SendDescriptor& descriptor = queuePair.batch.back().second;
  const bool isSend = descriptor.opcode == Opcode::Send;
  if (isSend ? count > queuePair.limits.max_send_sge : count != 1) return refuseBatch(queuePair, EINVAL);
  for (const ibv_sge& part : std::span(list, count)) {
    descriptor.segments[descriptor.count++ + (isSend ? 0U : 1U)] = {part.length, part.lkey, part.addr};
  }
}

void setInlineData(ibv_qp_ex* qp, size_t count, const ibv_data_buf* list) {
  QueuePair& queuePair = QueuePair::of(qp);
  SendDescriptor& descriptor = queuePair.batch.back().second;
  descriptor.isInline = true;
  for (const ibv_data_buf& part : std::span(list, count)) {
    const size_t end = descriptor.count + part.length;
    if (descriptor.opcode != Opcode::Send || end > queuePair.limits.max_inline_data) {
      return refuseBatch(queuePair, EINVAL);
    }
    std::copy_n(static_cast<const char*>(part.addr), part.length, descriptor.bytes.data() + descriptor.count);
    descriptor.count = static_cast<uint16_t>(end);
  }
}

void setDestination(ibv_qp_ex* qp, ibv_ah* ah, uint32_t remoteQueuePair, uint32_t qkey) {
  SendDescriptor& descriptor = QueuePair::of(qp).batch.back().second;
  descriptor.addressHandle = static_cast<AddressHandle*>(ah)->number;
  descriptor.remoteQueuePair = static_cast<uint16_t>(remoteQueuePair);
  descriptor.qkey = qkey;
}

int completeBatch(ibv_qp_ex* qp) {
  QueuePair& queuePair = QueuePair::of(qp);
  if (queuePair.batchError != 0) return queuePair.batchError;
  SendQueue& sends = queuePair.sends;
  uint32_t posted = sends.doorbell;
  for (auto& [callersId, descriptor] : queuePair.batch) {
    descriptor.id = queuePair.sendIds.take(callersId);
    sends.ring[posted++ % sends.ring.size()] = descriptor;
  }
  queuePair.batch.clear();
  sends.doorbell = posted;
  Engine::instance().wake();
  return 0;
}

// libfabric 1.17 sends this way.
int postOneSend(ibv_qp_ex* qp, const ibv_send_wr& request) {
  startBatch(qp);
  qp->wr_id = request.wr_id;
  qp->wr_flags = request.send_flags;
  if (request.opcode == IBV_WR_SEND_WITH_IMM) {
    ibv_wr_send_imm(qp, request.imm_data);
  } else {
    ibv_wr_send(qp);
  }
  const std::span parts(request.sg_list, static_cast<size_t>(request.num_sge));
  if ((request.send_flags & IBV_SEND_INLINE) == 0) {
    setSegments(qp, parts.size(), parts.data());
  } else {
    for (const ibv_sge& part : parts) ibv_wr_set_inline_data(qp, reinterpret_cast<void*>(part.addr), part.length);
  }
  setDestination(qp, request.wr.ud.ah, request.wr.ud.remote_qpn, request.wr.ud.remote_qkey);
  return completeBatch(qp);
}

int postOneReceive(ibv_qp_ex* qp, const ibv_recv_wr& request) {
  QueuePair& queuePair = QueuePair::of(qp);
  const std::span parts(request.sg_list, static_cast<size_t>(request.num_sge));
  if (qp->qp_base.state == IBV_QPS_RESET || parts.size() > queuePair.limits.max_recv_sge) return EINVAL;
  if (queuePair.receiveIds.available() == 0) return ENOMEM;
  const uint16_t id = queuePair.receiveIds.take(request.wr_id);
  ReceiveQueue& receives = queuePair.receives;
  uint32_t posted = receives.doorbell;
  for (const ibv_sge& part : parts) {
    receives.descriptors[posted++ % receives.depth] = {
        .address = part.addr,
        .id = id,
        .length = static_cast<uint16_t>(std::min<uint32_t>(part.length, UINT16_MAX)),
        .key = part.lkey & 0xffffff,
        .reserved = 0,
        .isFirst = &part == &parts.front(),
        .isLast = &part == &parts.back(),
    };
  }
  receives.doorbell = posted;
  return 0;
}

template <class Request, int (*postOne)(ibv_qp_ex*, const Request&)>
int postList(ibv_qp* qp, Request* list, Request** refused) {
  for (; list != nullptr; list = list->next) {
    if (const int error = postOne(&QueuePair::of(qp), *list)) {
      *refused = list;
      return error;
    }
  }
  return 0;
}

}  // namespace

void installPosting(ibv_context& context) {
  context.ops.post_send = postList<ibv_send_wr, postOneSend>;
  context.ops.post_recv = postList<ibv_recv_wr, postOneReceive>;
}

void installPosting(QueuePair& queuePair) {
  queuePair.wr_start = queuePair.wr_abort = startBatch;
  queuePair.wr_complete = completeBatch;
  queuePair.wr_send = [](ibv_qp_ex* qp) { addRequest(qp, IBV_QP_EX_WITH_SEND, Opcode::Send); };
  queuePair.wr_send_imm = [](ibv_qp_ex* qp, __be32 immediate) {
    addRequest(qp, IBV_QP_EX_WITH_SEND_WITH_IMM, Opcode::Send, immediate);
  };
  queuePair.wr_rdma_read = [](ibv_qp_ex* qp, uint32_t key, uint64_t address) {
    addRequest(qp, IBV_QP_EX_WITH_RDMA_READ, Opcode::Read, {}, {0, key, address});
  };
  queuePair.wr_rdma_write = [](ibv_qp_ex* qp, uint32_t key, uint64_t address) {
    addRequest(qp, IBV_QP_EX_WITH_RDMA_WRITE, Opcode::Write, {}, {0, key, address});
  };
  queuePair.wr_rdma_write_imm = [](ibv_qp_ex* qp, uint32_t key, uint64_t address, __be32 immediate) {
    addRequest(qp, IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM, Opcode::Write, immediate, {0, key, address});
  };
  queuePair.wr_set_ud_addr = setDestination;
  queuePair.wr_set_sge_list = setSegments;
  queuePair.wr_set_sge = [](ibv_qp_ex* qp, uint32_t key, uint64_t address, uint32_t length) {
    const ibv_sge only{address, length, key};
    setSegments(qp, 1, &only);
  };
  queuePair.wr_set_inline_data_list = setInlineData;
  queuePair.wr_set_inline_data = [](ibv_qp_ex* qp, void* address, size_t length) {
    const ibv_data_buf only{address, length};
    setInlineData(qp, 1, &only);
  };
}

}  // namespace weft::efa
