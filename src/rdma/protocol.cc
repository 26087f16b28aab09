#include "rdma/protocol.h"

#include <algorithm>

#include "base/text.h"
#include "p2p/transport_impl.h"
#include "stripe/receiver.h"
#include "stripe/sender.h"

namespace weft::rdma {
namespace {

class Mover final : public p2p::Mover {
 public:
  Mover(link::Peer& peer, WriterPools& writerPools, GranterPools& granterPools)
      : writer_(peer, writerPools), granter_(peer, granterPools) {}

  void prepare() override { writer_.prepare(); }
  p2p::Departure* depart(p2p::Transfer& send, std::span<const std::byte> terms) override {
    return writer_.depart(send, terms);
  }
  p2p::Landing& admit(p2p::Incoming& receive) override { return granter_.admit(receive); }
  void service() override {
    writer_.dispatch();
    granter_.service();
  }

  bool onMessage(uint8_t type, base::Reader& reader) override {
    const auto toWriter = [&](const auto& message) { return writer_.on(message); };
    const auto toGranter = [&](const auto& message) { return granter_.on(message); };
    switch (type) {
      case Done::kType:
        return base::decodeInto<Done>(reader, toGranter);
      case Query::kType:
        return base::decodeInto<Query>(reader, toGranter);
      case Verdict::kType:
        return base::decodeInto<Verdict>(reader, toWriter);
      case Doubt::kType:
        return base::decodeInto<Doubt>(reader, toWriter);
      default:
        return false;
    }
  }

 private:
  Writer writer_;
  Granter granter_;
};

class Protocol final : public p2p::Protocol {
 public:
  explicit Protocol(const fabric::Traits& traits) : traits_(traits) {}

  [[nodiscard]] Facts facts() const override {
    const size_t largestBlock = std::min(traits_.maxBulkBytes, kMaxMessageBytes) / kBlockAlignment * kBlockAlignment;
    return {traits_.hasImmediateData ? "protocol rdma" : "protocol rdma without notices", true,
            fabric::Access::RemoteWrite, std::min(kMaxMessageBytes, largestBlock * kMaxBlocks), kIgnoredImmediate};
  }

  std::unique_ptr<p2p::Mover> moverFor(link::Peer& peer) override {
    return std::make_unique<Mover>(peer, writerPools_, granterPools_);
  }

  [[gnu::flatten]] void onImmediate(uint32_t bits, size_t nic) override {
    const ImmediateData immediate = ImmediateData::unpack(bits);
    Target* target = granterPools_.slots.find(immediate.slot);
    if (target != nullptr && immediate.run.valid()) target->onLanded(immediate.run, nic);
  }

 private:
  const fabric::Traits& traits_;
  WriterPools writerPools_;
  GranterPools granterPools_;
};

}  // namespace

Result<std::unique_ptr<Transport>> openTransport(const link::Setup& setup) {
  const fabric::Traits& traits = setup.domain->traits();
  if (!traits.hasWrites || traits.maxBulkBytes < kSmallestBlock) {
    return failure(Status::InvalidUsage,
                   base::format("provider {} cannot write {} bytes to remote memory; set WEFT_PROTOCOL=sendrecv",
                                traits.provider, kSmallestBlock));
  }
  return p2p::openEngine(setup, std::make_unique<Protocol>(traits));
}

}  // namespace weft::rdma
