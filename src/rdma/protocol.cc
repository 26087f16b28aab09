// A grant carries a stripe::RemoteBuffer, and the stripe layer does the rest.
#include "rdma/protocol.h"

#include <algorithm>
#include <optional>

#include "base/try.h"
#include "p2p/receive.h"
#include "p2p/send.h"
#include "p2p/transport_impl.h"
#include "rdma/write_budget.h"
#include "stripe/packed_stripe.h"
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

template <class Self>
class BasicRecv : public p2p::BulkRecv, public stripe::Target {
 public:
  BasicRecv(stripe::Receiver& receiver, base::Pool<Self>& pool, p2p::PostedBuffer& buffer)
      : Target(receiver, buffer.target.data, *buffer.target.mr), buffer_(buffer), pool_(pool) {}

  void grantEarly() override { receiver_.exposeEarly(*this, buffer_.target.bytes); }
  void expect() override { receiver_.expect(*this, buffer_.target.bytes); }
  void cancel(p2p::SenderMayWrite mayWrite) override {
    receiver_.cancel(*this, mayWrite == p2p::SenderMayWrite::Yes);
    pool_.destroy(static_cast<Self&>(*this));
  }

 protected:
  p2p::PostedBuffer& buffer_;

 private:
  [[gnu::flatten]] void onExposed(const stripe::RemoteBuffer& remote) override { buffer_.grant(remote); }
  void onFilled(fabric::NicSet nics) override {
    buffer_.finish(nics);
    pool_.destroy(static_cast<Self&>(*this));
  }

  base::Pool<Self>& pool_;
};

class StripedRecv final : public BasicRecv<StripedRecv> {
 public:
  using BasicRecv::BasicRecv;
};

struct AwaitsBudget;
class BudgetedRecv;

// One peer's part of a WriteBudget.
struct BudgetShare {
  link::Peer& peer;
  WriteBudget& budget;
  WriteBudget::Holdings taken{};
  base::List<BudgetedRecv, AwaitsBudget> waiting{};
};

class BudgetedRecv final : public BasicRecv<BudgetedRecv>, public base::Link<AwaitsBudget> {
 public:
  BudgetedRecv(stripe::Receiver& receiver, base::Pool<BudgetedRecv>& pool, p2p::PostedBuffer& buffer,
               BudgetShare& share)
      : BasicRecv(receiver, pool, buffer), share_(share) {}
  ~BudgetedRecv() override { share_.budget.give(cost_, share_.taken, isEarly_); }

  void grantEarly() override {
    if (share_.waiting.empty() && takeBudget(true)) BasicRecv::grantEarly();
  }
  void expect() override {
    if (cost_ != 0 || (share_.waiting.empty() && takeBudget(false))) return BasicRecv::expect();
    share_.waiting.pushBack(*this);
    share_.peer.wake();
  }
  // For the first of those that wait.
  bool expectIfItFits() {
    if (!takeBudget(false)) return false;
    Link<AwaitsBudget>::unlink();
    BasicRecv::expect();
    return true;
  }

 private:
  bool takeBudget(bool early) {
    const size_t cost = WriteBudget::costOf(buffer_.target.bytes);
    if (!share_.budget.take(cost, share_.taken, early)) return false;
    cost_ = cost;
    isEarly_ = early;
    return true;
  }

  BudgetShare& share_;
  size_t cost_ = 0;
  bool isEarly_ = false;
};

// One for the device.
struct Pools {
  base::Pool<StripedSend> sends;
  base::Pool<StripedRecv> receives;
  base::Pool<BudgetedRecv> budgetedReceives;
  base::Pool<stripe::Stripe> stripes;
  base::Pool<stripe::StripeCheck> checks;
  stripe::Slots slots;
  std::unique_ptr<stripe::Packer> packer;  // if it packs
};

class Sender final : public stripe::Sender, public p2p::BulkSender {
 public:
  Sender(link::Peer& peer, Pools& pools)
      : stripe::Sender(peer, pools.stripes, pools.packer.get()), sends_(pools.sends) {}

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

class BudgetedReceiver final : public stripe::Receiver, public p2p::BulkReceiver {
 public:
  BudgetedReceiver(link::Peer& peer, Pools& pools, WriteBudget& budget)
      : stripe::Receiver(peer, pools.slots, pools.checks), receives_(pools.budgetedReceives), share_{peer, budget} {}

  p2p::BulkRecv& makeRecv(p2p::PostedBuffer& buffer) override {
    return receives_.make(*this, receives_, buffer, share_);
  }

 private:
  void service() override {
    stripe::Receiver::service();
    while (BudgetedRecv* first = share_.waiting.front()) {
      if (!first->expectIfItFits()) return share_.peer.wake();
    }
  }

  base::Pool<BudgetedRecv>& receives_;
  BudgetShare share_;
};

class Protocol final : public p2p::BulkProtocol {
 public:
  explicit Protocol(const link::Setup& setup) {
    const fabric::Traits& traits = setup.domain->traits();
    info = {traits.hasImmediateData ? "rdma" : "rdma without immediate data", false, fabric::Access::RemoteWrite,
            &pools_.slots};
    const size_t largestBlock =
        std::min(traits.maxBulkBytes, kMaxMessageBytes) / stripe::kBlockAlignment * stripe::kBlockAlignment;
    maxMessageBytes = std::min(kMaxMessageBytes, largestBlock * stripe::kMaxBlocks);
    ignoredImmediate = stripe::kIgnoredImmediate;
    if (traits.maxUnreadWrites != 0) budget_.emplace(traits.maxUnreadWrites);
    if (setup.packing != base::Packing::Off && stripe::canPack(traits))
      pools_.packer = std::make_unique<stripe::Packer>(setup);
  }

  p2p::BulkClients addClients(link::Peer& peer) override {
    Sender& sender = peer.addClient<Sender>(link::Addressee::BulkSender, pools_);
    if (budget_) return {sender, peer.addClient<BudgetedReceiver>(link::Addressee::BulkReceiver, pools_, *budget_)};
    return {sender, peer.addClient<Receiver>(link::Addressee::BulkReceiver, pools_)};
  }

 private:
  std::optional<WriteBudget> budget_;
  Pools pools_;
};

}  // namespace

Result<std::unique_ptr<Transport>> openTransport(const link::Setup& setup) {
  const fabric::Traits& traits = setup.domain->traits();
  if (!traits.hasWrites || traits.maxBulkBytes < stripe::kSmallestBlock) {
    return fail(Status::InvalidUsage, "provider {} cannot write {} bytes to remote memory; set WEFT_PROTOCOL=sendrecv",
                traits.provider, stripe::kSmallestBlock);
  }
  return p2p::openTransport(setup, std::make_unique<Protocol>(setup));
}

}  // namespace weft::rdma
