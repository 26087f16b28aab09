// Ranks that have the token and are connected to an aggregator, and then say anything at all.
#include "fuzz/aggregator.h"

#include <deque>

#include "coll/admission_client.h"
#include "coll/aggregator/server.h"
#include "fuzz/target.h"
#include "sim/collnet/aggregator_sockets.h"

namespace weft::fuzz {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kMemoryBytes = uint64_t{4} << 20;
constexpr size_t kMostLies = 30;

class Liars final : private fabric::Clock, private fabric::Entropy {
 public:
  Liars() {
    askWithToken({.group = 1, .epoch = 1, .ranks = kLyingRanks, .shardLimit = coll::kMinShardLimit});
    require(stepUntil([&] { return thread_.find(1).has_value(); }), "an honest request was not answered");
    handle_ = thread_.find(1)->handle;
    for (uint32_t rank = 0; rank < kLyingRanks; ++rank) {
      connections_.push_back(connector_->connect(handle_, coll::Hello::Purpose::Reduction, {rank, kLyingRanks}));
    }
    require(stepUntil([&] { return connections_[0]->ready() && connections_[1]->ready(); }),
            "honest ranks could not connect");
  }

  void tell(Lie lie) {
    std::string& text = said_.emplace_back(std::move(lie.bytes));
    const std::span<std::byte> bytes = std::as_writable_bytes(std::span(text));
    coll::Connection& connection = *connections_[lie.rank % kLyingRanks];
    const auto kind = static_cast<Lie::Kind>(lie.kind % Lie::kKinds);
    if (kind == Lie::Kind::Admission) {
      client_->connect(std::nullopt, address_, 0, bytes);
      using Request = coll::Proven<coll::AdmissionRequest>;
      if (const auto request = coll::decodeWithPreamble<Request>(bytes, "", "")) askWithToken(request->message);
    } else if (kind == Lie::Kind::Hello) {
      const auto hello = base::Reader(bytes).read<coll::Hello>();
      if (hello) connections_.push_back(std::make_shared<coll::Connection>(ranks_.transport(), 1024));
      if (hello) connections_.back()->connect(handle_, *hello);
    } else if (kind == Lie::Kind::Close) {
      connection.closeSend();
    } else if (connection.ready()) {
      const coll::Tag tag = kind == Lie::Kind::Control  ? coll::kControlTag
                            : kind == Lie::Kind::Header ? coll::kHeaderTag
                                                        : coll::kPayloadTag;
      connection.send(tag, {bytes.data(), bytes.size()});
    }
    for (int round = 0; round < 4; ++round) step();
  }

  void leave() {
    connections_.clear();
    connector_.reset();
    server_.drain();
    thread_.stop();
    require(stepUntil([&] { return thread_.load().groups == 0; }),
            "the aggregator keeps a group whose ranks have gone");
    require(cluster_.world.failure().empty(), cluster_.world.failure().c_str());
  }

 private:
  fabric::Time now() override { return cluster_.world.now(); }
  uint64_t next() override { return cluster_.world.random().next(); }
  void askWithToken(const coll::AdmissionRequest& request) { admission_.ask(0, address_, 0, request); }

  void step() {
    cluster_.world.runFor(5ms);
    ranks_.call([&] {
      admission_.poll();
      if (connector_) connector_->accept();
      for (const auto& connection : connections_) connection->progress();
    });
    aggregator_.call([&] {
      server_.admit();
      thread_.progress();
    });
    require(thread_.load().memoryBytes <= kMemoryBytes, "the aggregator holds more memory than it may");
  }

  template <class Done>
  bool stepUntil(Done done) {
    for (int round = 0; round < 30'000 && !done(); ++round) step();
    return done();
  }

  std::deque<std::string> said_;
  sim::Cluster cluster_{sim::Scenario{}};
  sim::Host& ranks_ = cluster_.hosts[0];
  sim::Host& aggregator_ = cluster_.hosts[1];
  sim::AggregatorSockets sockets_{cluster_};
  std::unique_ptr<fabric::Bootstrap> listener_ = sockets_.open(1, true);
  std::unique_ptr<fabric::Bootstrap> client_ = sockets_.open(0, false);
  base::IpAddress address_ = sim::AggregatorSockets::addressOf(1).addresses[0];
  coll::AdmissionClient admission_{sockets_.open(0, false), *this, {kToken}};
  coll::Server server_{{1, {kToken}, kMemoryBytes}, *listener_, *this, *this};
  coll::ReducerThread& thread_ = server_.addThread(aggregator_.transport());
  Handle handle_{};
  std::unique_ptr<coll::Connector> connector_ = std::move(coll::Connector::open(ranks_.transport()).value());
  std::vector<std::shared_ptr<coll::Connection>> connections_;
};

}  // namespace

void testOneInput(Bytes input) {
  base::Reader reader(input);
  Liars liars;
  for (size_t told = 0; told < kMostLies; ++told) {
    if (std::optional<Lie> lie = reader.read<Lie>()) liars.tell(std::move(*lie));
  }
  liars.leave();
}

}  // namespace weft::fuzz
