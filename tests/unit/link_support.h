// Two ends of a link, made of the real Rails and ControlChannel. The test carries their packets by hand.
#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "link/control/control_channel.h"

namespace weft::link {

struct SentPacket {
  size_t nic;
  std::vector<std::byte> bytes;
};

// A control message that is only its number.
struct Numbered {
  static constexpr uint8_t kType = messageType(Addressee::Comms, 0);
  uint32_t number = 0;

  static void fields(auto& self, auto& io) { io(self.number); }
};

// A host whose NICs have no IP addresses, so NIC n pairs with NIC n. Every send goes to `outbox`.
class RecordingHost final : public fabric::Domain, public fabric::Clock, public fabric::Entropy {
 public:
  explicit RecordingHost(size_t nics, bool needsChecksums = false) : nics_(nics, {"nic", {}, 0, 1000}) {
    traits_.cheapEndpoints = traits_.queuePerPeer = traits_.hasImmediateData = true;
    traits_.maxSendBytes = kMaxHeaderBytes + kMaxEagerBytes;
    traits_.needsChecksums = needsChecksums;
  }

  [[nodiscard]] Setup setup() {
    Setup setup;
    setup.clock = this;
    setup.entropy = this;
    setup.domain = this;
    return setup;
  }

  void makeSendsSystemCalls() { traits_.cpuCopies = true; }

  Time now() override { return time; }
  uint64_t next() override { return ++drawn_; }
  [[nodiscard]] const fabric::Traits& traits() const override { return traits_; }
  [[nodiscard]] std::span<const fabric::Nic> nics() const override { return nics_; }
  Result<std::unique_ptr<fabric::Endpoint>> openEndpoint(size_t nic, std::span<const fabric::Address>) override {
    return std::unique_ptr<fabric::Endpoint>(std::make_unique<Endpoint>(*this, nic));
  }
  Result<std::unique_ptr<fabric::Region>> registerMemory(const Memory&, fabric::Access, uint64_t) override {
    return std::unique_ptr<fabric::Region>(std::make_unique<Region>());
  }
  size_t poll(std::span<fabric::Completion>) override { return 0; }

  Time time{};
  std::deque<SentPacket> outbox;

 private:
  struct Region final : fabric::Region {
    [[nodiscard]] uint64_t key(size_t) const override { return 0; }
  };

  class Endpoint final : public fabric::Endpoint {
   public:
    using Buffer = fabric::Buffer;
    using Operation = fabric::Operation;
    using PeerAddr = fabric::PeerAddr;
    using PostResult = fabric::PostResult;

    Endpoint(RecordingHost& host, size_t nic) : host_(host), nic_(nic) {}

    [[nodiscard]] const fabric::Address& address() const override { return address_; }
    Result<PeerAddr> insertAddress(const fabric::Address&) override { return 0; }
    void removeAddress(PeerAddr) override {}
    PostResult send(PeerAddr, const Buffer& message, Operation&) override {
      host_.outbox.push_back({nic_, {message.data, message.data + message.bytes}});
      return PostResult::Finished;
    }
    PostResult receive(const Buffer&, Operation&) override { return PostResult::Failed; }
    PostResult write(PeerAddr, const Buffer&, const fabric::WriteTarget&, Operation&) override {
      return PostResult::Failed;
    }
    PostResult sendTagged(PeerAddr, const Buffer&, uint64_t, Operation&) override { return PostResult::Failed; }
    PostResult receiveTagged(const Buffer&, uint64_t, Operation&) override { return PostResult::Failed; }

   private:
    RecordingHost& host_;
    size_t nic_;
    fabric::Address address_;
  };

  fabric::Traits traits_;
  std::vector<fabric::Nic> nics_;
  uint64_t drawn_ = 0;
};

struct LinkEnd {
  explicit LinkEnd(size_t nics, uint32_t generation = 0) : host(nics) {
    remote.generation = generation;
    for (size_t nic = 0; nic < nics; ++nic) {
      device.controlEndpoints.push_back(std::make_unique<ControlEndpoint>(
          std::move(host.openEndpoint(nic, {}).value()), nic, device.packets, kMaxHeaderBytes, device.arrivedPackets));
      remote.nics.push(host.nics()[nic]);
      remote.control.byNic.push();
    }
    peer.setInUse(true);
    rails.open(device.info, remote);
  }

  void tick(Time step) {
    host.time += step;
    device.clock.refresh();
    rails.tick(HeartbeatRate::Busy, Time{});
    channel.tick();
    rails.service(channel.unsequencedHeader());
    channel.onRailsLost(rails.table().takeLost() | rails.takeDamaged());
    channel.service(false);
  }

  void receive(const SentPacket& packet) {
    base::Reader reader(packet.bytes);
    const PacketHeader header = reader.read<PacketHeader>().value();
    channel.onAcknowledged(header.acknowledged);
    if (header.sequence == 0) {
      const std::optional<uint8_t> type = reader.read<uint8_t>();
      if (type == Heartbeat::kType) rails.onHeartbeat(reader.read<Heartbeat>().value());
      if (type == Probe::kType) rails.heartbeats().onProbe(reader.read<Probe>().value());
    } else if (channel.accept(header.sequence, reader.rest())) {
      note(reader.rest());
      while (Packet* heldBack = channel.takeHeldBack()) {
        note(heldBack->span());
        heldBack->release();
      }
    }
  }

  void note(std::span<const std::byte> message) {
    received.push_back(base::Reader(message.subspan(1)).read<Numbered>().value().number);
  }
  [[nodiscard]] RailState state(size_t rail) const { return rails.table().state(rail); }

  RecordingHost host;
  DeviceState device{host.setup(), false};
  PeerInfo remote;
  PeerBase peer{device};
  Rails rails{device, peer};
  ControlChannel channel{device, peer, rails};
  std::vector<uint32_t> received;
};

struct LinkPair {
  explicit LinkPair(size_t nics, uint32_t generationOfB = 0) : a(nics, generationOfB), b(nics) {}

  void run(Time span) {
    constexpr Time kStep = 4ms;
    for (; span > Time{}; span -= kStep) {
      a.tick(kStep);
      b.tick(kStep);
      carry(a, b, cutFromA);
      carry(b, a, cutFromB);
    }
  }
  void carry(LinkEnd& from, LinkEnd& to, RailMask cut) const {
    if (tamper) tamper(from.host.outbox);
    for (const SentPacket& packet : std::exchange(from.host.outbox, {})) {
      if (!cut[packet.nic]) to.receive(packet);
    }
  }

  LinkEnd a;
  LinkEnd b;
  RailMask cutFromA;
  RailMask cutFromB;
  std::function<void(std::deque<SentPacket>&)> tamper;
};

}  // namespace weft::link
