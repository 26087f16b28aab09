// Writes valid inputs for the fuzzers to start from, into a folder for each target.
#include <string>

#include "coll/admission_wire.h"
#include "coll/wire.h"
#include "fuzz/aggregator.h"
#include "fuzz/fuzzed_peer.h"
#include "fuzz/one_sided.h"
#include "link/bootstrap/connection.h"
#include "link/bootstrap/listen_handle.h"
#include "oracle/tensors.h"
#include "pack/format.h"
#include "pack/pack.h"
#include "rma/wire.h"

namespace weft::fuzz {
namespace {

void save(const char* target, Bytes bytes) {
  static size_t saved = 0;
  const std::string path = base::format("{}/valid-{}", target, saved++);
  std::FILE* file = std::fopen(path.c_str(), "wb");
  const bool written = file != nullptr && std::fwrite(bytes.data(), 1, bytes.size(), file) == bytes.size();
  require(written && std::fclose(file) == 0, ("cannot write " + path).c_str());
}

template <class... Parts>
std::string textOf(const Parts&... parts) {
  std::string bytes(fabric::Bootstrap::kMaxMessageBytes, 0);
  base::Writer writer(std::as_writable_bytes(std::span(bytes)));
  writer(parts...);
  bytes.resize(bytes.size() - writer.rest().size());
  return bytes;
}

Bytes bytesOf(const std::string& text) { return std::as_bytes(std::span(text)); }

link::PeerInfo infoWith(std::initializer_list<const char*> addresses) {
  link::PeerInfo info;
  info.identity.host = "host";
  info.config = {"rdma", "sim", 64, ""};
  for (const char* text : addresses) {
    const base::IpAddress address = base::IpAddress::parse(text).value();
    info.bootstrapAddresses.push(address);
    info.nics.push(fabric::Nic{"nic", address, 24, 1000});
    info.control.byNic.push(fabric::Address{.size = sizeof(size_t)});
  }
  return info;
}

void saveHandshakes(const link::PeerInfo& info) {
  save("handle", link::encodeHandle({1, 2, 3, info.bootstrapAddresses, info.identity.host}));
  save("bootstrap", link::encodeBootstrapMessage({}, link::Hello{0, info}));
  save("bootstrap", link::encodeBootstrapMessage({}, link::HelloReply{link::HelloReply::Outcome::Accepted, info}));
  save("transport", bytesOf(textOf(uint8_t{0}, Step{static_cast<uint8_t>(Step::Kind::Hello), textOf(info)})));
}

// What a real peer sent becomes one input for the transport, and one for the decoders per type of message.
void saveTraffic(uint8_t setup) {
  std::string steps = textOf(setup);
  std::array<bool, 256> seen{};
  for (const std::vector<std::byte>& packet : FuzzedPeer(setup).recordRealPeer()) {
    base::Reader reader(packet);
    const bool sequenced = reader.read<link::PacketHeader>().value().sequence != 0;
    const Bytes body = reader.rest();
    const bool fresh = !std::exchange(seen.at(reader.read<uint8_t>().value_or(0)), true);
    if (fresh) save("packet", packet);
    if (!sequenced && !fresh) continue;
    const Step::Kind kind = sequenced ? Step::Kind::NextMessage : Step::Kind::LoosePacket;
    steps += textOf(Step{static_cast<uint8_t>(kind), {reinterpret_cast<const char*>(body.data()), body.size()}});
  }
  save("transport", bytesOf(steps));
}

// Two ranks that take a collective of 16 bytes through an aggregator, and leave.
void saveCollective(CollectiveKind kind) {
  using enum Lie::Kind;
  const auto lie = [](Lie::Kind what, uint8_t rank, const std::string& bytes) {
    return textOf(Lie{static_cast<uint8_t>(what), rank, bytes});
  };
  const coll::ShardHeader header{.collective = {kind, DataType::Float32, Reduction::Sum, 8, 0, 16}, .range = {0, 16}};
  const coll::Proven<coll::AdmissionRequest> request{
      {.group = 2, .epoch = 1, .ranks = 3, .shardLimit = coll::kMinShardLimit}};
  std::string lies = lie(Admission, 0, textOf(coll::Preamble{}, request)) + lie(Hello, 0, textOf(coll::Hello{}));
  for (uint8_t rank = 0; rank < kLyingRanks; ++rank) {
    lies += lie(Control, rank, textOf(coll::Start::kType, coll::Start{2, coll::kMinShardLimit, true}));
    lies += lie(Control, rank, textOf(coll::Ping::kType));
    lies += lie(Header, rank, textOf(header));
    lies += lie(Payload, rank, std::string(coll::inputOf(rank, header.collective, header.range).bytes, 'x'));
  }
  save("aggregator", bytesOf(lies + lie(Control, 0, textOf(coll::Goodbye::kType)) + lie(Close, 0, "")));
  save("collnet", bytesOf(textOf(header)));
  save("collnet", bytesOf(textOf(request)));
  save("collnet", bytesOf(textOf(coll::NewView{{{1, 2}}, {2, 128, 4096, 4}, 2, 0, "why"})));
}

// Each kind of entry, up to the very end of one window.
void saveOneSided(uint32_t window, uint16_t bytes) {
  using Entry = rma::Entry::Kind;
  using Step = OneSidedStep::Kind;
  const auto step = [](Step what, uint32_t number, const std::string& text = "") {
    return textOf(OneSidedStep{static_cast<uint8_t>(what), static_cast<uint16_t>(number), text});
  };
  const auto header = [&](std::initializer_list<rma::Entry> entries) {
    rma::Header all;
    for (const rma::Entry& entry : entries) all.push(entry);
    return step(Step::Header, 0, textOf(all));
  };
  const uint64_t offset = kFuzzedWindowBytes - bytes;
  const rma::Entry signal{Entry::Signal, window, kFuzzedWindowBytes - rma::kSignalBytes, 1};
  const std::string hello = textOf(textOf(rma::Hello{1, 2}));
  const auto put = [&](uint64_t at) {
    return header({{Entry::Put, window, at, bytes}, signal}) + step(Step::Body, bytes);
  };
  const auto reply = [&](uint16_t size) {
    return step(Step::Get, 2 * bytes + window) + header({{Entry::Reply, 0, 0, size}}) + step(Step::Body, size);
  };
  std::string steps = hello + put(offset) + reply(bytes);
  steps += header({{Entry::Put, 1, 0, 8}, {Entry::Put, 1, 8, 8}, {Entry::Put, 1, 64, 8}}) + step(Step::Body, 24);
  steps += step(Step::Register, 0) + header({{Entry::StagedWindow, 2, 0, 8}});
  steps += header({{Entry::Get, window, offset, bytes}}) + step(Step::Deregister, window) + header({signal});
  save("one-sided", bytesOf(steps + header({{Entry::Abort}}) + step(Step::Close, 0)));
  // A mutation would seldom go just too far.
  for (const std::string& beyond :
       {put(offset + 1), reply(bytes + 1), header({{Entry::Get, window, offset + 1, bytes}}),
        header({{Entry::Signal, window, kFuzzedWindowBytes, 1}})}) {
    save("one-sided", bytesOf(hello + beyond));
  }
}

// Its packed form, that of its one block, and the tensor itself.
void saveTensor(const oracle::Tensor& tensor) {
  constexpr uint16_t kBytes = 2048;
  const std::vector<std::byte> source = tensor.make(kBytes);
  std::string packed(kBytes, 0);
  packed.resize(pack::pack(source, std::as_writable_bytes(std::span(packed))));
  if (packed.empty()) return;
  save("unpack", bytesOf(textOf(kBytes) + packed));
  const std::string planes =
      packed.substr(pack::kHeaderBytes, packed.size() - pack::kHeaderBytes - sizeof(pack::BlockSize));
  save("unpack", bytesOf(textOf(uint16_t{kBytes / pack::kGroupBytes - 1}) + planes));
  save("unpack", source);
}

}  // namespace
}  // namespace weft::fuzz

int main() {
  using namespace weft::fuzz;
  saveHandshakes(infoWith({"10.0.0.2", "10.0.1.2"}));
  saveHandshakes(infoWith({"fd00::1", "127.0.0.1", "fe80::1234:5678"}));
  for (uint8_t setup = 0; setup < FuzzedPeer::kSetups; ++setup) saveTraffic(setup);
  for (const weft::oracle::Tensor& tensor : weft::oracle::kTensors) saveTensor(tensor);
  using enum weft::CollectiveKind;
  for (const auto kind : {AllReduce, AllGather, ReduceScatter}) saveCollective(kind);
  for (uint32_t window = 0; window < 2; ++window) {
    saveOneSided(window, 16);
    saveOneSided(window, 2000);
  }
}
