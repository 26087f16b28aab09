// Completion queues, and polling them as rdma-core does.
#include <bit>
#include <utility>

#include "efa/emulator/settings.h"
#include "efa/emulator/verbs.h"

namespace weft::efa {
namespace {

ibv_wc_status toVerbs(Status status) {
  switch (status) {
    case Status::Ok:
      return IBV_WC_SUCCESS;
    case Status::Flushed:
      return IBV_WC_WR_FLUSH_ERR;
    case Status::BadAddressHandle:
      return IBV_WC_LOC_QP_OP_ERR;
    case Status::BadLocalKey:
      return IBV_WC_LOC_PROT_ERR;
    case Status::BadLocalLength:
      return IBV_WC_LOC_LEN_ERR;
    case Status::BadRemoteAddress:
      return IBV_WC_REM_ACCESS_ERR;
    case Status::BadRemoteQueuePair:
      return IBV_WC_REM_INV_RD_REQ_ERR;
    case Status::ReceiverNotReady:
      return IBV_WC_RNR_RETRY_EXC_ERR;
    case Status::BadRemoteLength:
    case Status::FeatureMismatch:
      return IBV_WC_REM_INV_REQ_ERR;
    case Status::UnknownPeer:
      return IBV_WC_REM_OP_ERR;
    case Status::Unresponsive:
    case Status::Unreachable:
      return IBV_WC_RESP_TIMEOUT_ERR;
  }
  return IBV_WC_GENERAL_ERR;
}

const Completion& currentOf(ibv_cq_ex* cq) { return CompletionQueue::of(cq).current; }

RequestIds& idsFor(QueuePair& queuePair, const Completion& completion) {
  return completion.flags.queue == QueueKind::Send ? queuePair.sendIds : queuePair.receiveIds;
}

// A request keeps its place in its queue until the poll has moved past its completion.
void releaseCurrent(CompletionQueue& queue) {
  QueuePair* queuePair = queue.queuePairs[queue.current.queuePair];
  if (std::exchange(queue.holdsRequestId, false) && queuePair != nullptr) {
    idsFor(*queuePair, queue.current).release(queue.current.id);
  }
}

int pollNext(ibv_cq_ex* cq) {
  CompletionQueue& queue = CompletionQueue::of(cq);
  releaseCurrent(queue);
  CompletionRing& ring = queue.ring;
  Completion& entry = ring.entries[ring.polled % ring.depth];
  if (std::atomic_ref(entry.flags).load().phase != ring.phaseAt(ring.polled)) return ENOENT;
  queue.current = entry;
  ++ring.polled;

  // What a destroyed queue pair has left is an error of the poll. An unsolicited entry has no id to tell that by.
  QueuePair* queuePair = queue.queuePairs[queue.current.queuePair];
  if (queuePair == nullptr) return EINVAL;
  const bool isUnsolicited = queue.current.flags.isUnsolicited;
  const std::optional<uint64_t> id = isUnsolicited ? 0 : idsFor(*queuePair, queue.current).lookUp(queue.current.id);
  if (!id) return EINVAL;
  queue.holdsRequestId = !isUnsolicited;
  cq->wr_id = *id;
  cq->status = toVerbs(queue.current.status);
  return 0;
}

int startPoll(ibv_cq_ex* cq, ibv_poll_cq_attr*) {
  CompletionQueue& queue = CompletionQueue::of(cq);
  if (queue.isPolling) die("a poll began within another. rdma-core would wait for its own lock");
  const int result = pollNext(cq);
  queue.isPolling = result == 0;
  return result;
}

void endPoll(ibv_cq_ex* cq) {
  releaseCurrent(CompletionQueue::of(cq));
  CompletionQueue::of(cq).isPolling = false;
}

// rdma-core reports a read as a send.
ibv_wc_opcode readOpcode(ibv_cq_ex* cq) {
  const CompletionFlags flags = currentOf(cq).flags;
  if (flags.queue == QueueKind::Send) return flags.opcode == Opcode::Write ? IBV_WC_RDMA_WRITE : IBV_WC_SEND;
  return flags.opcode == Opcode::Write ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV;
}

uint32_t readLength(ibv_cq_ex* cq) {
  const Completion& entry = currentOf(cq);
  return entry.length | (readOpcode(cq) == IBV_WC_RECV_RDMA_WITH_IMM ? uint32_t{entry.lengthHigh} << 16 : 0);
}

int readSender(dv::CompletionReaders* readers, ibv_gid* gid) {
  const Completion& entry = static_cast<CompletionQueue*>(readers)->current;
  if (entry.addressHandle != kNoAddressHandle) return -ENOENT;
  *gid = std::bit_cast<ibv_gid>(entry.sender);
  return 0;
}

void installPolling(CompletionQueue& queue) {
  queue.start_poll = startPoll;
  queue.next_poll = pollNext;
  queue.end_poll = endPoll;
  queue.read_opcode = readOpcode;
  queue.read_byte_len = readLength;
  queue.read_vendor_err = [](ibv_cq_ex* cq) { return static_cast<uint32_t>(currentOf(cq).status); };
  queue.read_imm_data = [](ibv_cq_ex* cq) -> __be32 { return htobe32(currentOf(cq).immediate); };
  queue.read_qp_num = [](ibv_cq_ex* cq) -> uint32_t { return currentOf(cq).queuePair; };
  queue.read_src_qp = [](ibv_cq_ex* cq) -> uint32_t { return currentOf(cq).remoteQueuePair; };
  queue.read_slid = [](ibv_cq_ex* cq) -> uint32_t { return currentOf(cq).addressHandle; };
  queue.read_wc_flags = [](ibv_cq_ex* cq) { return currentOf(cq).flags.hasImmediate ? unsigned{IBV_WC_WITH_IMM} : 0; };
  queue.readSender = readSender;
  queue.isUnsolicited = [](dv::CompletionReaders* readers) -> bool {
    return static_cast<CompletionQueue*>(readers)->current.flags.isUnsolicited;
  };
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

WEFT_EFA_EXPORT ibv_comp_channel* ibv_create_comp_channel(ibv_context*) { return failWith(EOPNOTSUPP); }

// libfabric's verbs provider calls this, and then passes the device over.
WEFT_EFA_EXPORT ibv_cq* ibv_create_cq(ibv_context*, int, void*, ibv_comp_channel*, int) { return failWith(EOPNOTSUPP); }

WEFT_EFA_EXPORT ibv_cq_ex* efadv_create_cq(ibv_context* context, ibv_cq_init_attr_ex* attributes, void*, uint32_t) {
  if (attributes->cqe == 0 || attributes->cqe > kMaxCompletions) return failWith(EINVAL);
  const FabricLock lock;
  auto& rings = nicOf(context).completionRings;
  const std::optional index = findFree(rings);
  if (!index) return failWith(ENOMEM);
  CompletionRing& ring = rings[*index];
  std::fill_n(ring.entries.begin(), std::min(ring.pushed, ring.depth), Completion{});
  ring.owner = getpid();
  ring.depth = std::bit_ceil(attributes->cqe);
  ring.polled = ring.pushed = 0;
  ring.isReadDirectly = false;

  auto* queue = new CompletionQueue(ring);
  queue->context = context;
  queue->handle = *index;
  queue->cqe = static_cast<int>(ring.depth);
  installPolling(*queue);
  return queue;
}

WEFT_EFA_EXPORT dv::CompletionReaders* efadv_cq_from_ibv_cq_ex(ibv_cq_ex* cq) { return &CompletionQueue::of(cq); }

// The caller then reads the ring itself.
WEFT_EFA_EXPORT int efadv_query_cq(ibv_cq* cq, void* out, uint32_t size) {
  const FabricLock lock;
  CompletionRing& ring = CompletionQueue::of(cq).ring;
  ring.isReadDirectly = true;
  dv::copyOut(dv::Ring{0, ring.entries.data(), sizeof(Completion), ring.depth, nullptr}, out, size);
  return 0;
}

WEFT_EFA_EXPORT int ibv_destroy_cq(ibv_cq* cq) {
  CompletionQueue& queue = CompletionQueue::of(cq);
  if (isInherited(queue.ring)) return 0;
  if (std::ranges::any_of(queue.queuePairs, [](const QueuePair* user) { return user != nullptr; })) return EBUSY;
  const FabricLock lock;
  queue.ring.owner = 0;
  delete &queue;
  return 0;
}

// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)

}  // namespace weft::efa
