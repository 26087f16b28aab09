#include "fuzz/duel.h"

#include <array>

#include "link/bootstrap/connection.h"
#include "link/bootstrap/listen_handle.h"
#include "sim/stream.h"

namespace weft::fuzz {
namespace {

using namespace std::chrono_literals;

constexpr size_t kEagerBytes = 64;
constexpr std::array<size_t, 4> kSizes{0, kEagerBytes, 1000, 40'000};

sim::Scenario scenarioFor(uint8_t setup) {
  sim::Scenario scenario = sim::streamOf(0, 0, 2, (setup & 1) != 0 ? sim::Protocol::SendRecv : sim::Protocol::Rdma);
  for (sim::HostPlan& host : scenario.hosts) host.eagerBytes = kEagerBytes;
  scenario.traits.cheapEndpoints = (setup & 2) == 0;
  scenario.traits.hasImmediateData = (setup & 4) == 0;
  scenario.traits.needsLocalRegion = true;
  scenario.quirks.movesOnlyWhenPolled = false;
  scenario.quirks.peersLie = true;
  return scenario;
}

}  // namespace

Duel::Duel(uint8_t setup) : cluster_(scenarioFor(setup)) {
  cluster_.wire.observe([this](auto& from, auto& to, Bytes packet) { observe(from, to, packet); });
  require(outbound_.establish() && inbound_.establish(), "the duel could not be connected");
  postAll(victimSide_, victim_, *outbound_.sender, *inbound_.receiver);
  peerPackets_.clear();
}

void Duel::observe(const sim::EndpointState& from, const sim::EndpointState& to, Bytes packet) {
  const link::PacketHeader header = base::Reader(packet).read<link::PacketHeader>().value();
  if (from.link->host == victim_.index()) {
    heard_ = std::max(heard_, header.sequence);
    return;
  }
  peerPackets_.emplace_back(packet.begin(), packet.end());
  controlPort_ = to.address;
  token_ = header.token;
  sent_ = std::max(sent_, header.sequence);
}

void Duel::postAll(Side& side, sim::Host& host, SendComm& sender, RecvComm& receiver) {
  const auto prepare = [&](Comm& comm, size_t bytes, int tag) {
    std::byte* data = side.buffers.emplace_back(bytes).data();
    Registration*& registration = side.registrations.emplace_back(&comm, nullptr).second;
    require(comm.registerMemory({data, bytes}, registration) == Status::Ok, "a registration failed");
    return ReceiveBuffer{data, bytes, tag, registration};
  };
  host.call([&] {
    for (const size_t bytes : kSizes) {
      const std::array group{prepare(receiver, bytes, 0), prepare(receiver, bytes, 1)};
      require(receiver.receive(group, side.requests.emplace_back()) == Status::Ok, "a receive failed");
      for (const int tag : {0, 1}) {
        const ReceiveBuffer source = prepare(sender, bytes, tag);
        require(sender.send({source.data, bytes, tag, source.registration}, side.requests.emplace_back()) == Status::Ok,
                "a send failed");
      }
    }
  });
}

void Duel::inject(uint64_t sequence, Bytes body) {
  std::vector<std::byte> packet(link::PacketHeader::kBytes + body.size());
  base::Writer writer(packet);
  writer(link::PacketHeader{token_, sequence, heard_});
  writer.raw(body.data(), body.size());
  cluster_.wire.find(controlPort_)->deliver(packet);
}

void Duel::play(const Move& move) {
  const Bytes bytes = std::as_bytes(std::span(move.bytes));
  const uint32_t number = base::Reader(bytes).read<uint32_t>().value_or(0);
  switch (static_cast<Move::Kind>(move.kind % Move::kKinds)) {
    case Move::Kind::NextMessage:
      inject(++sent_, bytes);
      break;
    case Move::Kind::LoosePacket:
      inject(0, bytes);
      break;
    case Move::Kind::LaterMessage:
      inject(sent_ + 2 + move.kind / Move::kKinds, bytes);
      break;
    case Move::Kind::Notice:
      cluster_.wire.find(controlPort_)->complete(nullptr, number, 0);
      break;
    case Move::Kind::Greeting: {
      const link::ListenHandle invitation = link::decodeHandle(inbound_.handle).value();
      std::vector<std::byte> greeting =
          link::encodeBootstrapMessage({link::kWireVersion, invitation.device, invitation.listener}, uint64_t{0});
      greeting.insert(greeting.end(), bytes.begin(), bytes.end());
      greeting.resize(std::min(greeting.size(), fabric::Bootstrap::kMaxMessageBytes));
      peer_.bootstrap().connect(std::nullopt, invitation.addresses[0], invitation.port, greeting);
      return wait(10ms);
    }
    case Move::Kind::Wait:
      return wait(move.kind * 2ms);
  }
  wait(100us);
}

void Duel::wait(sim::Time span) {
  for (const sim::Time part : {0 * span, span}) {
    cluster_.world.runFor(part);
    for (Request*& request : victimSide_.requests) {
      bool done = false;
      if (request != nullptr) static_cast<void>(victim_.call([&] { return request->test(done, nullptr); }));
      if (done) request = nullptr;
    }
  }
}

std::vector<std::vector<std::byte>> Duel::playHonestly() {
  postAll(peerSide_, peer_, *inbound_.sender, *outbound_.receiver);
  const size_t landed = cluster_.network.fabricLinks(0)[0]->bulkBytesLanded;
  cluster_.world.runUntil([&] { return cluster_.network.fabricLinks(0)[0]->bulkBytesLanded > landed; }, 1s);
  ++cluster_.network.fabricLinks(0)[0]->inboundCuts;
  cluster_.world.runFor(400ms);
  peer_.call([&] {
    inbound_.sender->close();
    outbound_.receiver->close();
  });
  return peerPackets_;
}

std::string Duel::finish() {
  victim_.call([&] {
    for (const auto& [comm, registration] : victimSide_.registrations) comm->deregisterMemory(registration);
    outbound_.sender->close();
    inbound_.receiver->close();
  });
  cluster_.world.runFor(20ms);
  victim_.tearDown();
  return cluster_.world.failure();
}

}  // namespace weft::fuzz
