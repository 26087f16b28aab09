#include <rdma/fi_rma.h>

#include <array>
#include <new>

#include "base/try.h"
#include "ofi/connections.h"
#include "ofi/endpoints.h"
#include "ofi/region.h"
#include "ofi/rendezvous.h"

namespace weft::ofi {
namespace {

using fabric::Buffer;
using fabric::Operation;
using fabric::PeerAddr;
using fabric::PostResult;

class MsgEndpoint final : public fabric::Endpoint, public ProgressHook, public ConnectionObserver {
 public:
  MsgEndpoint(CompletionQueue& cq, const ProviderInfo& provider, size_t nic)
      : cq_(cq),
        nic_(nic),
        injectBytes_(provider.nics[nic].info->tx_attr->inject_size),
        maxBulkBytes_(provider.traits.maxBulkBytes),
        splitWritesAbove_(provider.ib.splitWritesAbove(provider.nics[nic].linkLayer)),
        connections_(cq, provider, provider.nics[nic], *this),
        rendezvous_(cq, connections_, nic) {}

  ~MsgEndpoint() override {
    connections_.closeAll();
    cq_.cancelPending(receives_);
    rendezvous_.cancelReceives();
  }

  Result<void> listen(std::span<const fabric::Address> retired) { return connections_.listen(retired); }

  [[nodiscard]] const fabric::Address& address() const override { return connections_.address(); }
  Result<PeerAddr> insertAddress(const fabric::Address& remote) override { return connections_.insertAddress(remote); }
  void removeAddress(PeerAddr peer) override { connections_.removeAddress(peer); }

  PostResult send(PeerAddr to, const Buffer& message, Operation& operation) override {
    const auto connection = connections_.connectionTo(to, Purpose::Messages);
    if (!connection) return connection.error();
    if (message.bytes <= injectBytes_) return sendCopy(cq_, **connection, message.data, message.bytes);
    return cq_.post(**connection, operation, [&](OpContext* context) {
      return fi_send((*connection)->handle.get(), message.data, message.bytes, descriptorOf(message), 0, context);
    });
  }

  PostResult receive(const Buffer& space, Operation& operation) override {
    return cq_.postReceive(receives_, operation, space.bytes, [&](OpContext* context) {
      return postReceive(Purpose::Messages, space.data, space.bytes, descriptorOf(space), context);
    });
  }

  PostResult write(PeerAddr to, const Buffer& source, const fabric::WriteTarget& target,
                   Operation& operation) override {
    const auto connection = bulkConnectionTo(source, to);
    if (!connection) return connection.error();
    if (source.bytes > splitWritesAbove_) return writeInTwo(**connection, source, target, operation);
    return cq_.post(**connection, operation, [&](OpContext* context) {
      return fi_writedata((*connection)->handle.get(), source.data, source.bytes, descriptorOf(source),
                          target.immediate, 0, target.address, target.key, context);
    });
  }

  PostResult read(PeerAddr from, const Buffer& space, const fabric::ReadSource& source, Operation& operation) override {
    const auto connection = bulkConnectionTo(space, from);
    if (!connection) return connection.error();
    return cq_.post(**connection, operation, [&](OpContext* context) {
      return fi_read((*connection)->handle.get(), space.data, space.bytes, descriptorOf(space), 0, source.address,
                     source.key, context);
    });
  }

  PostResult sendTagged(PeerAddr to, const Buffer& message, uint64_t tag, Operation& operation) override {
    const auto connection = bulkConnectionTo(message, to);
    return connection ? rendezvous_.send(**connection, message, tag, operation) : connection.error();
  }

  PostResult receiveTagged(const Buffer& space, uint64_t tag, Operation& operation) override {
    rendezvous_.receive(space, tag, operation);
    return PostResult::Pending;
  }

 private:
  // A receive on the bulk receive queue. It takes either a RendezvousHeader or, with no bytes, the immediate data of a
  // write. The NIC makes a writer wait while none is posted.
  struct Slot final : Operation {
    void complete(const fabric::Completion& completion) override {
      if (completion.error == 0 && completion.value == sizeof header) endpoint->rendezvous_.onHeader(header);
      endpoint->post(*this);
    }

    MsgEndpoint* endpoint = nullptr;
    RendezvousHeader header;
  };
  // Page-aligned, since a forked child may lose access to registered pages.
  struct alignas(4096) Slots {
    std::array<Slot, Connections::kReceivesPerQueue> all;
  };

  // Refuses a transfer above the provider's limit. Hardware would break the connection; Soft-RoCE would let it pass.
  tl::expected<Connection*, PostResult> bulkConnectionTo(const Buffer& bulk, PeerAddr peer) {
    return bulk.bytes <= maxBulkBytes_ ? connections_.bulkConnectionInTurn(peer, bulk.bytes)
                                       : tl::unexpected(PostResult::Failed);
  }

  // A plain write, whose packets switches may route adaptively, and then an empty one with the immediate data. A queue
  // pair completes its posts in order at both ends, and fails all that follow a failed one. So the second stands for
  // both.
  PostResult writeInTwo(Connection& connection, const Buffer& source, const fabric::WriteTarget& target,
                        Operation& operation) {
    if (!connections_.hasRoomFor(connection, 2)) return PostResult::Busy;
    const auto submitBytes = [&](OpContext* context) {
      return fi_write(connection.handle.get(), source.data, source.bytes, descriptorOf(source), 0, target.address,
                      target.key, context);
    };
    const PostResult result = cq_.post(connection, connection, submitBytes, CompleteBy::Queue);
    if (result != PostResult::Pending || postImmediateData(connection, target, operation)) return result;
    // The bytes are on their way, so the write was taken, and must fail like one that may still land.
    connections_.close(connection);
    cq_.report({&operation, 0, EIO});
    return PostResult::Pending;
  }

  bool postImmediateData(Connection& connection, const fabric::WriteTarget& target, Operation& operation) try {
    const auto submit = [&](OpContext* context) {
      const iovec nothing{&connection.id, 0};
      const fi_rma_iov place{target.address, 0, target.key};
      const fi_msg_rma message{&nothing, nullptr, 1, 0, &place, 1, context, target.immediate};
      return fi_writemsg(connection.handle.get(), &message, FI_REMOTE_CQ_DATA | FI_INJECT | FI_COMPLETION);
    };
    return cq_.post(connection, operation, submit) == PostResult::Pending;
  } catch (const std::bad_alloc&) {
    return false;
  }

  void progress() override {
    connections_.progress();
    rendezvous_.resume();
  }

  int prepareForBulk() override {
    if (slotRegistration_) return 0;
    slots_ = std::make_unique<Slots>();
    fid_mr* made = nullptr;
    if (const int code = fi_mr_reg(cq_.domain(), slots_.get(), sizeof(Slots), FI_RECV, 0, 0, 0, &made, nullptr)) {
      return code;
    }
    slotRegistration_.reset(made);
    for (Slot& slot : slots_->all) {
      slot.endpoint = this;
      post(slot);
    }
    return 0;
  }

  void onClosed(const Connection& connection) override { rendezvous_.onClosed(connection); }

  // Never finds the receive queue full, since that is sized for all the slots.
  void post(Slot& slot) {
    if (connections_.receiveQueue(Purpose::Bulk) == nullptr) return;
    void* descriptor = fi_mr_desc(slotRegistration_.get());
    const auto submit = [&](OpContext* context) {
      return postReceive(Purpose::Bulk, &slot.header, sizeof slot.header, descriptor, context);
    };
    cq_.postReceive(receives_, slot, sizeof slot.header, submit, CompleteBy::Queue);
  }

  ssize_t postReceive(Purpose purpose, void* space, size_t bytes, void* descriptor, OpContext* context) {
    const ssize_t code = fi_recv(connections_.receiveQueue(purpose), space, bytes, descriptor, 0, context);
    return code > 0 ? -code : code;  // libfabric 2.6 returns a positive error code when the queue is full
  }

  [[nodiscard]] void* descriptorOf(const Buffer& buffer) const { return Region::descriptorOf(buffer, nic_); }

  CompletionQueue& cq_;
  size_t nic_;
  size_t injectBytes_;
  size_t maxBulkBytes_;
  size_t splitWritesAbove_;
  OpOwner receives_;
  std::unique_ptr<Slots> slots_;
  Fid<fid_mr> slotRegistration_;
  Connections connections_;
  Rendezvous rendezvous_;
};

}  // namespace

Result<std::unique_ptr<fabric::Endpoint>> openMsgEndpoint(CompletionQueue& cq, const ProviderInfo& provider, size_t nic,
                                                          std::span<const fabric::Address> retired) {
  auto endpoint = std::make_unique<MsgEndpoint>(cq, provider, nic);
  WEFT_TRY(endpoint->listen(retired));
  cq.addProgressHook(*endpoint);
  return endpoint;
}

}  // namespace weft::ofi
