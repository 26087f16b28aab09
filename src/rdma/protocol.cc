// A grant carries a stripe::RemoteBuffer, and the stripe layer does the rest.
#include "rdma/protocol.h"

#include <algorithm>

#include "base/try.h"
#include "p2p/receive.h"
#include "p2p/send.h"
#include "p2p/transport_impl.h"
#include "stripe/receiver.h"
#include "stripe/sender.h"

namespace weft::rdma {
namespace {

class StripedSend final : public p2p::BulkSend, public stripe::Transfer {
 public:
  StripedSend(stripe::Sender& sender, base::Pool<StripedSend>& pool, p2p::Send& send, const stripe::RemoteBuffer& to)
      : Transfer(send.source, to), sender_(sender), pool_(pool), send_(send) {}

  void start() override { sender_.start(*this); }
  void cancel() override {
    sender_.cancel(*this);
    pool_.destroy(*this);
  }

 private:
  void onDelivered() override {
    send_.finish();
    pool_.destroy(*this);
  }

  stripe::Sender& sender_;
  base::Pool<StripedSend>& pool_;
  p2p::Send& send_;
};

class StripedRecv final : public p2p::BulkRecv, public stripe::Target {
 public:
  StripedRecv(stripe::Receiver& receiver, base::Pool<StripedRecv>& pool, p2p::PostedBuffer& buffer)
      : Target(receiver, buffer.target.data, *buffer.target.mr), pool_(pool), buffer_(buffer) {}

  void grantEarly() override { receiver_.exposeEarly(*this); }
  void expect() override { receiver_.expect(*this, buffer_.target.bytes); }
  void cancel(p2p::SenderMayWrite mayWrite) override {
    receiver_.cancel(*this, mayWrite == p2p::SenderMayWrite::Yes);
    pool_.destroy(*this);
  }

 private:
  [[gnu::flatten]] void onExposed(const stripe::RemoteBuffer& remote) override { buffer_.grant(remote); }
  void onFilled(fabric::NicSet nics) override {
    buffer_.finish(nics);
    pool_.destroy(*this);
  }

  base::Pool<StripedRecv>& pool_;
  p2p::PostedBuffer& buffer_;
};

// One for the device.
struct Pools {
  base::Pool<StripedSend> sends;
  base::Pool<StripedRecv> receives;
  base::Pool<stripe::Stripe> stripes;
  base::Pool<stripe::StripeCheck> checks;
  stripe::Slots slots;
};

class Sender final : public stripe::Sender, public p2p::BulkSender {
 public:
  Sender(link::Peer& peer, Pools& pools) : stripe::Sender(peer, pools.stripes), sends_(pools.sends) {}

  void prepare() override { openLane(); }
  [[gnu::flatten]] p2p::BulkSend* makeSend(p2p::Send& send, std::span<const std::byte> grantBody) override {
    base::Reader reader(grantBody);
    stripe::RemoteBuffer remote;
    reader(remote);
    return reader.ok() ? &sends_.make(*this, sends_, send, remote) : nullptr;
  }

 private:
  base::Pool<StripedSend>& sends_;
};

class Receiver final : public stripe::Receiver, public p2p::BulkReceiver {
 public:
  Receiver(link::Peer& peer, Pools& pools)
      : stripe::Receiver(peer, pools.slots, pools.checks), receives_(pools.receives) {}

  p2p::BulkRecv& makeRecv(p2p::PostedBuffer& buffer) override { return receives_.make(*this, receives_, buffer); }

 private:
  base::Pool<StripedRecv>& receives_;
};

class Protocol final : public p2p::BulkProtocol {
 public:
  explicit Protocol(const fabric::Traits& traits) {
    info = {traits.hasImmediateData ? "rdma" : "rdma without immediate data", false, fabric::Access::RemoteWrite,
            &pools_.slots};
    const size_t largestBlock =
        std::min(traits.maxBulkBytes, kMaxMessageBytes) / stripe::kBlockAlignment * stripe::kBlockAlignment;
    maxMessageBytes = std::min(kMaxMessageBytes, largestBlock * stripe::kMaxBlocks);
    ignoredImmediate = stripe::kIgnoredImmediate;
  }

  p2p::BulkClients addClients(link::Peer& peer) override {
    return {peer.addClient<Sender>(link::Addressee::BulkSender, pools_),
            peer.addClient<Receiver>(link::Addressee::BulkReceiver, pools_)};
  }

 private:
  Pools pools_;
};

}  // namespace

Result<std::unique_ptr<Transport>> openTransport(const link::Setup& setup) {
  const fabric::Traits& traits = setup.domain->traits();
  if (!traits.hasWrites || traits.maxBulkBytes < stripe::kSmallestBlock) {
    return fail(Status::InvalidUsage, "provider {} cannot write {} bytes to remote memory; set WEFT_PROTOCOL=sendrecv",
                traits.provider, stripe::kSmallestBlock);
  }
  return p2p::openTransport(setup, std::make_unique<Protocol>(traits));
}

}  // namespace weft::rdma
