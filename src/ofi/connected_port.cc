#include "ofi/connected_port.h"

#include <rdma/fi_rma.h>

#include <array>

#include "ofi/connections.h"
#include "ofi/region.h"
#include "ofi/rendezvous.h"

namespace weft::ofi {
namespace {

using fabric::Buffer;
using fabric::Operation;
using fabric::PeerAddr;
using fabric::PostResult;

class ConnectedPort final : public fabric::Endpoint, public Attendant, public ConnectionWatcher {
 public:
  ConnectedPort(Engine& engine, const Offer& offer, size_t nic)
      : engine_(engine),
        nic_(nic),
        injectBytes_(offer.nics[nic].info->tx_attr->inject_size),
        maxBulkBytes_(offer.traits.maxBulkBytes),
        connections_(engine, offer, offer.nics[nic], *this),
        rendezvous_(engine, connections_, nic) {}

  ~ConnectedPort() override {
    connections_.closeAll();
    engine_.settle(receives_);
    rendezvous_.cancelReceives();
  }

  Result<void> listen(std::span<const fabric::Address> retired) { return connections_.listen(retired); }

  [[nodiscard]] const fabric::Address& address() const override { return connections_.address(); }
  Result<PeerAddr> insertAddress(const fabric::Address& remote) override { return connections_.insertAddress(remote); }
  // Closing now would lose what has not left yet. The connections end with the port at either end.
  void removeAddress(PeerAddr /*route*/) override {}

  PostResult send(PeerAddr to, const Buffer& message, Operation& operation) override {
    const auto connection = connections_.reach(to, Purpose::Messages);
    if (!connection) return connection.error();
    if (message.bytes <= injectBytes_) return sendCopy(engine_, **connection, message.data, message.bytes);
    return engine_.post(**connection, operation, [&](Context* context) {
      return fi_send((*connection)->handle.get(), message.data, message.bytes, descriptorOf(message), 0, context);
    });
  }

  PostResult receive(const Buffer& space, Operation& operation) override {
    return engine_.post(receives_, operation, [&](Context* context) {
      return postReceive(Purpose::Messages, space.data, space.bytes, descriptorOf(space), context);
    });
  }

  PostResult write(PeerAddr to, const Buffer& source, const fabric::WriteTarget& target,
                   Operation& operation) override {
    const auto connection = reachWith(source, to);
    if (!connection) return connection.error();
    return engine_.post(**connection, operation, [&](Context* context) {
      return fi_writedata((*connection)->handle.get(), source.data, source.bytes, descriptorOf(source),
                          target.immediate, 0, target.address, target.key, context);
    });
  }

  PostResult read(PeerAddr from, const Buffer& space, const fabric::ReadSource& source, Operation& operation) override {
    const auto connection = reachWith(space, from);
    if (!connection) return connection.error();
    return engine_.post(**connection, operation, [&](Context* context) {
      return fi_read((*connection)->handle.get(), space.data, space.bytes, descriptorOf(space), 0, source.address,
                     source.key, context);
    });
  }

  PostResult sendTagged(PeerAddr to, const Buffer& message, uint64_t tag, Operation& operation) override {
    const auto connection = reachWith(message, to);
    return connection ? rendezvous_.send(**connection, message, tag, operation) : connection.error();
  }

  PostResult receiveTagged(const Buffer& space, uint64_t tag, Operation& operation) override {
    rendezvous_.receive(space, tag, operation);
    return PostResult::Pending;
  }

 private:
  // A receive for a note, or for a notice, which leaves it empty. A writer that finds none waits.
  struct Slot final : Operation {
    void complete(const fabric::Completion& completion) override {
      if (completion.error == 0 && completion.value == sizeof note) port->rendezvous_.onNote(note);
      port->post(*this);
    }

    ConnectedPort* port = nullptr;
    Note note;
  };
  // They have their pages to themselves, since a forked child may lose those.
  struct alignas(4096) Slots {
    std::array<Slot, Connections::kReceivesPerQueue> all;
  };

  // Hardware would break the connection over a transfer that is too large, and Soft-RoCE would let it pass.
  tl::expected<Connection*, PostResult> reachWith(const Buffer& bulk, PeerAddr route) {
    return bulk.bytes <= maxBulkBytes_ ? connections_.reach(route, Purpose::Bulk) : tl::unexpected(PostResult::Failed);
  }

  void attend() override {
    connections_.attend();
    rendezvous_.resume();
  }

  int prepareForBulk() override {
    if (slotRegistration_) return 0;
    slots_ = std::make_unique<Slots>();
    fid_mr* made = nullptr;
    if (const int code = fi_mr_reg(engine_.domain(), slots_.get(), sizeof(Slots), FI_RECV, 0, 0, 0, &made, nullptr)) {
      return code;
    }
    slotRegistration_.reset(made);
    for (Slot& slot : slots_->all) {
      slot.port = this;
      post(slot);
    }
    return 0;
  }

  void onClosed(const Connection& connection) override { rendezvous_.onClosed(connection); }

  // The queue has a place for each slot.
  void post(Slot& slot) {
    if (connections_.receiveQueue(Purpose::Bulk) == nullptr) return;
    void* descriptor = fi_mr_desc(slotRegistration_.get());
    const auto submit = [&](Context* context) {
      return postReceive(Purpose::Bulk, &slot.note, sizeof slot.note, descriptor, context);
    };
    engine_.post(receives_, slot, submit, Outcome::KeptHere);
  }

  ssize_t postReceive(Purpose purpose, void* space, size_t bytes, void* descriptor, Context* context) {
    const ssize_t code = fi_recv(connections_.receiveQueue(purpose), space, bytes, descriptor, 0, context);
    return code > 0 ? -code : code;  // libfabric 2.6 forgets the sign of a full queue's
  }

  [[nodiscard]] void* descriptorOf(const Buffer& buffer) const { return Region::descriptorOf(buffer, nic_); }

  Engine& engine_;
  size_t nic_;
  size_t injectBytes_;
  size_t maxBulkBytes_;
  Poster receives_;
  std::unique_ptr<Slots> slots_;
  Fid<fid_mr> slotRegistration_;
  Connections connections_;
  Rendezvous rendezvous_;
};

}  // namespace

Result<std::unique_ptr<fabric::Endpoint>> openConnectedPort(Engine& engine, const Offer& offer, size_t nic,
                                                            std::span<const fabric::Address> retired) {
  auto port = std::make_unique<ConnectedPort>(engine, offer, nic);
  if (const Result<void> listening = port->listen(retired); !listening) return failure(listening.error());
  engine.attendTo(*port);
  return port;
}

}  // namespace weft::ofi
