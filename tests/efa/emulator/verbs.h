// The objects behind the handles of libibverbs, and what the files that implement its calls share.
#pragma once

#include <infiniband/verbs.h>
#include <unistd.h>

#include <cerrno>
#include <optional>
#include <vector>

#include "efa/emulator/efadv.h"
#include "efa/emulator/send_queue.h"

#define WEFT_EFA_EXPORT extern "C" __attribute__((visibility("default")))

namespace weft::efa {

struct Device : ibv_device {
  Nic* nic;
};

inline Nic& nicOf(const ibv_context* context) { return *static_cast<Device*>(context->device)->nic; }

struct AddressHandle : ibv_ah {
  uint16_t number;
};

// A descriptor has 16 bits for the caller's 64. As in rdma-core, the spare bits tell a queue pair from earlier ones of
// its number.
class RequestIds {
 public:
  RequestIds(uint32_t depth, uint16_t generation);

  [[nodiscard]] size_t available() const { return free_.size(); }
  uint16_t take(uint64_t callersId);
  // Nothing for the id of another generation.
  [[nodiscard]] std::optional<uint64_t> lookUp(uint16_t id) const;
  void release(uint16_t id) { free_.push_back(id); }

 private:
  uint16_t first_;
  std::vector<uint64_t> callersIds_;
  std::vector<uint16_t> free_;
};

struct QueuePair : ibv_qp_ex {
  QueuePair(Nic& nic, uint16_t number, const ibv_qp_init_attr_ex& attributes);

  static QueuePair& of(ibv_qp* base) { return of(reinterpret_cast<ibv_qp_ex*>(base)); }
  static QueuePair& of(ibv_qp_ex* extended) { return *static_cast<QueuePair*>(extended); }

  ibv_qp_cap limits;
  uint64_t allowedOperations;
  ReceiveQueue& receives;
  SendQueue sends;
  RequestIds receiveIds;
  RequestIds sendIds;
  // From ibv_wr_start on.
  std::vector<std::pair<uint64_t, SendDescriptor>> batch;
  int batchError = 0;
};

struct CompletionQueue : ibv_cq_ex, dv::CompletionReaders {
  explicit CompletionQueue(CompletionRing& shared) : ibv_cq_ex{}, ring(shared) {}

  static CompletionQueue& of(ibv_cq* base) { return of(reinterpret_cast<ibv_cq_ex*>(base)); }
  static CompletionQueue& of(ibv_cq_ex* extended) { return *static_cast<CompletionQueue*>(extended); }

  CompletionRing& ring;
  std::array<QueuePair*, kMaxQueuePairs> queuePairs{};
  Completion current{};
  bool holdsRequestId = false;
  bool isPolling = false;
};

void installPosting(ibv_context& context);
void installPosting(QueuePair& queuePair);
size_t peakPinnedBytes();

// The exit handlers of a forked child must not destroy what its parent still uses.
template <class Entry>
bool isInherited(const Entry& entry) {
  return entry.owner != getpid();
}

inline std::nullptr_t failWith(int error) {
  errno = error;
  return nullptr;
}

}  // namespace weft::efa
