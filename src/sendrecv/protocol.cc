#include "sendrecv/protocol.h"

#include "base/text.h"
#include "p2p/transport_impl.h"
#include "sendrecv/receiver.h"
#include "sendrecv/sender.h"

namespace weft::sendrecv {
namespace {

class Mover final : public p2p::Mover {
 public:
  Mover(link::Peer& peer, SenderPools& senderPools, ReceiverPools& receiverPools)
      : sender_(peer, senderPools), receiver_(peer, receiverPools) {}

  void prepare() override { sender_.prepare(); }
  p2p::Departure* depart(p2p::Transfer& send, std::span<const std::byte> terms) override {
    return sender_.depart(send, terms);
  }
  p2p::Landing& admit(p2p::Incoming& receive) override { return receiver_.admit(receive); }
  void service() override {
    sender_.dispatch();
    receiver_.service();
  }

  bool onMessage(uint8_t type, base::Reader& reader) override {
    const auto toSender = [&](const auto& message) { return sender_.on(message); };
    if (type == Ready::kType) return base::decodeInto<Ready>(reader, toSender);
    return type == Received::kType && base::decodeInto<Received>(reader, toSender);
  }

 private:
  Sender sender_;
  Receiver receiver_;
};

class Protocol final : public p2p::Protocol {
 public:
  [[nodiscard]] Facts facts() const override { return {"protocol sendrecv", false, fabric::Access::Local}; }

  std::unique_ptr<p2p::Mover> moverFor(link::Peer& peer) override {
    return std::make_unique<Mover>(peer, senderPools_, receiverPools_);
  }

 private:
  SenderPools senderPools_;
  ReceiverPools receiverPools_;
};

}  // namespace

Result<std::unique_ptr<Transport>> openTransport(const link::Setup& setup) {
  const fabric::Traits& traits = setup.domain->traits();
  if (!traits.hasTags) {
    return failure(Status::InvalidUsage,
                   base::format("provider {} has no tagged messages; set WEFT_PROTOCOL=rdma", traits.provider));
  }
  return p2p::openEngine(setup, std::make_unique<Protocol>());
}

}  // namespace weft::sendrecv
