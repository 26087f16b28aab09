#include "sendrecv/protocol.h"

#include "base/try.h"
#include "p2p/transport_impl.h"
#include "sendrecv/receiver.h"
#include "sendrecv/sender.h"

namespace weft::sendrecv {
namespace {

class Protocol final : public p2p::BulkProtocol {
 public:
  Protocol() { info = {.name = "sendrecv", .postsReceives = true}; }

  p2p::BulkClients addClients(link::Peer& peer) override {
    return {peer.addClient<Sender>(link::Addressee::BulkSender, senderPools_),
            peer.addClient<Receiver>(link::Addressee::BulkReceiver, receiverPools_)};
  }

 private:
  SenderPools senderPools_;
  ReceiverPools receiverPools_;
};

}  // namespace

Result<std::unique_ptr<Transport>> openTransport(const link::Setup& setup) {
  const fabric::Traits& traits = setup.domain->traits();
  if (!traits.hasTags) {
    return fail(Status::InvalidUsage, "provider {} has no tagged messages; set WEFT_PROTOCOL=rdma", traits.provider);
  }
  return p2p::openTransport(setup, std::make_unique<Protocol>());
}

}  // namespace weft::sendrecv
