#include "fuzz/fuzzed_peer.h"

#include <array>

#include "link/bootstrap/connection.h"
#include "link/bootstrap/listen_handle.h"
#include "link/packet.h"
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
  scenario.traits.needsChecksums = (setup & 8) != 0;  // without them, any immediate gets as far as a real one
  scenario.traits.needsLocalRegion = true;
  scenario.quirks.movesOnlyWhenPolled = false;
  scenario.quirks.peersLie = true;
  return scenario;
}

}  // namespace

FuzzedPeer::FuzzedPeer(uint8_t setup) : cluster_(scenarioFor(setup)) {
  cluster_.wire.observe([this](auto& from, auto& to, Bytes packet) { observe(from, to, packet); });
  require(outbound_.establish() && inbound_.establish(), "the target and its peer could not connect");
  postAll(targetSide_, target_, *outbound_.sender, *inbound_.receiver);
  peerPackets_.clear();
}

void FuzzedPeer::observe(const sim::EndpointState& from, const sim::EndpointState& to, Bytes packet) {
  const link::PacketHeader header = base::Reader(packet).read<link::PacketHeader>().value();
  if (from.link->host == target_.index()) {
    lastReceived_ = std::max(lastReceived_, header.sequence);
    return;
  }
  peerPackets_.emplace_back(packet.begin(), packet.end());
  controlEndpoint_ = to.address;
  cookie_ = header.cookie;
  lastSent_ = std::max(lastSent_, header.sequence);
}

void FuzzedPeer::postAll(Side& side, sim::Host& host, SendComm& sender, RecvComm& receiver) {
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

void FuzzedPeer::inject(uint64_t sequence, Bytes body) {
  std::vector<std::byte> packet(link::PacketHeader::kBytes + body.size());
  base::Writer writer(packet);
  writer(link::PacketHeader{cookie_, sequence, lastReceived_});
  writer.raw(body.data(), body.size());
  link::seal(packet, 0);
  cluster_.wire.find(controlEndpoint_)->deliver(packet);
}

void FuzzedPeer::perform(const Step& step) {
  const Bytes bytes = std::as_bytes(std::span(step.bytes));
  switch (static_cast<Step::Kind>(step.kind % Step::kKinds)) {
    case Step::Kind::NextMessage:
      inject(++lastSent_, bytes);
      break;
    case Step::Kind::LoosePacket:
      inject(0, bytes);
      break;
    case Step::Kind::LaterMessage:
      inject(lastSent_ + 2 + step.kind / Step::kKinds, bytes);
      break;
    case Step::Kind::Immediate: {
      base::Reader reader(bytes);
      const uint32_t immediate = reader.read<uint32_t>().value_or(0);
      cluster_.wire.find(controlEndpoint_)->complete(nullptr, immediate, 0, reader.read<uint32_t>().value_or(0));
      break;
    }
    case Step::Kind::Hello: {
      const link::ListenHandle handle = link::decodeHandle(inbound_.handle).value();
      std::vector<std::byte> hello =
          link::encodeBootstrapMessage({link::kWireVersion, handle.device, handle.listener}, uint64_t{0});
      hello.insert(hello.end(), bytes.begin(), bytes.end());
      hello.resize(std::min(hello.size(), fabric::Bootstrap::kMaxMessageBytes));
      peer_.bootstrap().connect(std::nullopt, handle.addresses[0], handle.port, hello);
      return wait(10ms);
    }
    case Step::Kind::Wait:
      return wait(step.kind * 2ms);
  }
  wait(100us);
}

void FuzzedPeer::wait(sim::Time span) {
  for (const sim::Time part : {0 * span, span}) {
    cluster_.world.runFor(part);
    for (Request*& request : targetSide_.requests) {
      bool done = false;
      if (request != nullptr) static_cast<void>(target_.call([&] { return request->test(done, nullptr); }));
      if (done) request = nullptr;
    }
  }
}

std::vector<std::vector<std::byte>> FuzzedPeer::recordRealPeer() {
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

std::string FuzzedPeer::finish() {
  target_.call([&] {
    for (const auto& [comm, registration] : targetSide_.registrations) comm->deregisterMemory(registration);
    outbound_.sender->close();
    inbound_.receiver->close();
  });
  cluster_.world.runFor(20ms);
  target_.tearDown();
  return cluster_.world.failure();
}

}  // namespace weft::fuzz
