#include <catch2/catch.hpp>

#include "coll/connector.h"
#include "coll/coordinator/coordinator.h"
#include "sim/cluster.h"

namespace weft::coll {
namespace {

using namespace std::chrono_literals;
using State = Coordinator::State;

constexpr uint32_t kRanks = 3;
constexpr uint64_t kGroupId = 77;
constexpr Time kTimeout = 5s;
constexpr uint64_t kAmpleBytes = uint64_t{64} << 20;

ConnectReport reportOf(uint32_t epoch, std::vector<AggregatorId> reached, uint64_t finished = 0) {
  return {epoch, {std::move(reached)}, kAmpleBytes, finished, /*cut=*/finished + 4, 0, false, ""};
}

// A Coordinator on one simulated host, and the other ends of its connections on another. The test plays the ranks.
class CoordinatorRig final : private fabric::Clock {
 public:
  CoordinatorRig() {
    for (uint32_t rank = 0; rank < kRanks; ++rank) connect({rank, kRanks});
  }

  void connect(const RankInfo& sender) {
    ranks_.push_back({client_->connect(server_->handle(), Hello::Purpose::Coordination, sender)});
    run();
  }
  void disconnect(uint32_t rank) {
    ranks_[rank].connection.reset();
    run();
  }
  template <class Message>
  void send(uint32_t rank, const Message& message) {
    ranks_[rank].connection->sendControl(message);
    run();
  }
  template <class Message>
  void sendFromAll(const Message& message) {
    for (uint32_t rank = 0; rank < kRanks; ++rank) send(rank, message);
  }

  // The next message, which every connected rank must have received alike.
  template <class Message>
  Message next() {
    std::optional<std::vector<std::byte>> first;
    for (Rank& rank : std::span(ranks_).first(kRanks)) {
      if (!rank.connection) continue;
      REQUIRE(!rank.inbox.empty());
      if (!first) first = rank.inbox.front();
      CHECK((rank.inbox.front() == first));
      rank.inbox.pop_front();
    }
    return decode<Message>(first.value()).value();
  }
  [[nodiscard]] bool isSilent() const { return ranks_[0].inbox.empty(); }

  // Takes the group to Running, in epoch 1.
  NewView formOn(std::vector<AggregatorId> aggregators) {
    sendFromAll(Join{.aggregators = static_cast<uint16_t>(aggregators.size())});
    next<Reconfigure>();
    sendFromAll(reportOf(1, std::move(aggregators)));
    return next<NewView>();
  }

  void run(Time span = 100ms) {
    for (const Time end = now() + span; now() < end; cluster_.world.runFor(5ms)) {
      cluster_.hosts[0].call([&] {
        cluster_.hosts[0].transport().progress();
        while (auto accepted = server_->accept())
          coordinator_.addRank(accepted->hello.sender, std::move(accepted->connection));
        coordinator_.progress();
      });
      cluster_.hosts[1].call([&] {
        cluster_.hosts[1].transport().progress();
        client_->accept();
        for (Rank& rank : ranks_) rank.progress();
      });
    }
  }

  Coordinator& coordinator() { return coordinator_; }

 private:
  struct Rank {
    std::shared_ptr<Connection> connection;
    std::deque<std::vector<std::byte>> inbox{};

    void progress() {
      if (!connection) return;
      connection->progress();
      while (const auto bytes = connection->receiveControl()) inbox.emplace_back(bytes->begin(), bytes->end());
    }
  };

  Time now() override { return cluster_.world.now(); }

  sim::Cluster cluster_{sim::Scenario{}};
  std::unique_ptr<Connector> server_ = Connector::open(cluster_.hosts[0].transport()).value();
  std::unique_ptr<Connector> client_ = Connector::open(cluster_.hosts[1].transport()).value();
  Coordinator coordinator_{*this, kRanks, kGroupId, kTimeout};
  std::vector<Rank> ranks_;
};

FailureReport lossOf(AggregatorId aggregator, uint32_t epoch) {
  return {epoch, aggregator, {Status::RemoteError, "lost"}};
}

TEST_CASE("the coordinator starts an epoch once all ranks have joined, and sends its view once all have reported") {
  CoordinatorRig rig;
  rig.send(0, Join{});
  rig.send(2, Join{});
  CHECK(rig.isSilent());
  rig.send(1, Join{});
  const auto reconfigure = rig.next<Reconfigure>();
  CHECK(reconfigure.epoch == 1);
  CHECK(reconfigure.group == kGroupId);
  CHECK(reconfigure.embedded);

  rig.send(0, reportOf(1, {}));
  rig.send(1, reportOf(1, {}));
  CHECK(rig.isSilent());
  rig.send(2, reportOf(1, {}));
  CHECK(rig.next<NewView>().plan.shardsPerCall == kRanks);
  CHECK(rig.coordinator().state() == State::Running);
}

TEST_CASE("one rank's settings can keep the group from forming") {
  const auto [join, complaint] = GENERATE(table<Join, std::string>({
      {Join{.mode = base::CollNetMode::Off}, "rank 2 has WEFT_COLLNET=off"},
      {Join{.aggregators = 3}, "but rank 2 to use 3"},
      {Join{.lacksTuner = true}, "rank 2 does not use Weft's tuner"},
      {Join{.wantsTrial = true}, "ranks 0 and 2 would choose CollNet for different calls"},
      {Join{.takesGpuMemory = true}, "rank 2 takes GPU memory"},
  }));
  CoordinatorRig rig;
  rig.send(0, Join{});
  rig.send(1, Join{});
  rig.send(2, join);
  const Reason reason = rig.next<End>().reason;
  CHECK(reason.status == Status::InvalidUsage);
  CHECK_THAT(reason.text, Catch::Contains(complaint));
}

TEST_CASE("the coordinator names the ranks that do not join or report in time") {
  CoordinatorRig rig;
  SECTION("join") {
    rig.send(1, Join{});
    rig.run(kTimeout);
    CHECK_THAT(rig.next<End>().reason.text, Catch::Contains("rank 0, 2 did not call connect"));
  }
  SECTION("report") {
    rig.sendFromAll(Join{});
    rig.next<Reconfigure>();
    rig.send(0, reportOf(1, {}));
    rig.send(2, reportOf(1, {}));
    rig.run(2 * kTimeout);
    CHECK_THAT(rig.next<End>().reason.text, Catch::Contains("rank 1 fell silent"));
  }
}

TEST_CASE("a second caller with the same rank ends the group") {
  CoordinatorRig rig;
  rig.connect({1, kRanks});
  CHECK_THAT(rig.next<End>().reason.text, Catch::Contains("says that it is rank 1 of 3"));
}

TEST_CASE("a view holds only the aggregators that every rank has reached") {
  CoordinatorRig rig;
  rig.sendFromAll(Join{.aggregators = 3});
  CHECK(!rig.next<Reconfigure>().embedded);
  rig.send(0, reportOf(1, {5, 6, 7}));
  rig.send(1, reportOf(1, {7, 5}));
  SECTION("some") {
    ConnectReport report = reportOf(1, {6, 7});
    report.unreached = "cpu5";
    rig.send(2, report);
    const auto view = rig.next<NewView>();
    CHECK(view.aggregators.values == std::vector<AggregatorId>{7});
    CHECK(view.warning == "rank 2 cannot use cpu5");
  }
  SECTION("none") {
    rig.send(2, reportOf(1, {6}));
    CHECK_THAT(rig.next<End>().reason.text, Catch::Contains("no aggregator serves every rank"));
  }
}

TEST_CASE("after a lost aggregator, ranks resume at the first shard that any of them lacks, with the same plan") {
  CoordinatorRig rig;
  const ShardPlan plan = rig.formOn({5, 6}).plan;
  rig.send(1, lossOf(5, 1));
  const auto reconfigure = rig.next<Reconfigure>();
  CHECK(reconfigure.epoch == 2);
  CHECK(reconfigure.aggregators.values == std::vector<AggregatorId>{6});

  rig.send(0, reportOf(2, {6}, 12));
  rig.send(1, reportOf(2, {6}, 10));
  SECTION("if all can send that shard again") {
    rig.send(2, reportOf(2, {6}, 11));
    const auto view = rig.next<NewView>();
    CHECK(view.resumeFrom == 10);
    CHECK(view.plan == plan);
  }
  SECTION("and not otherwise") {
    ConnectReport report = reportOf(2, {6}, 11);
    report.replayableFrom = 11;
    rig.send(2, report);
    CHECK_THAT(rig.next<End>().reason.text, Catch::Contains("no copy of GPU memory"));
  }
}

TEST_CASE("the coordinator ignores reports of an earlier epoch, and all but an epoch's first loss") {
  CoordinatorRig rig;
  rig.formOn({5, 6});
  rig.send(0, lossOf(5, 1));
  rig.next<Reconfigure>();
  rig.send(1, lossOf(6, 1));
  rig.sendFromAll(reportOf(1, {6}));
  CHECK(rig.isSilent());
  rig.sendFromAll(reportOf(2, {6}));
  rig.next<NewView>();
  rig.send(2, lossOf(6, 1));
  CHECK(rig.isSilent());
}

TEST_CASE("after the last aggregator, the group goes on with embedded reducers") {
  CoordinatorRig rig;
  rig.formOn({5});
  rig.send(0, lossOf(5, 1));
  CHECK(rig.next<Reconfigure>().embedded);
  rig.sendFromAll(reportOf(2, {}));
  CHECK(rig.next<NewView>().aggregators.values.empty());
}

TEST_CASE("new shares start after the fastest rank's last shard, and a drain ends at the slowest rank's") {
  CoordinatorRig rig;
  rig.formOn({5, 6});
  rig.coordinator().changeShares({4, 32});
  rig.run();
  rig.next<Pause>();
  rig.send(0, Paused{1, 20});
  rig.send(1, Paused{1, 26});
  SECTION("shares") {
    rig.send(2, Paused{1, 23});
    CHECK(rig.next<Reshare>().from == 26);
  }
  SECTION("drain") {
    rig.send(1, Departure{1, 5, "stopping"});
    rig.send(2, Paused{1, 23});
    CHECK(rig.next<Drain>().shards == 20);
    rig.send(0, Drained{1});
    rig.send(1, Drained{1});
    CHECK(rig.isSilent());
    rig.send(2, Drained{1});
    CHECK(rig.next<Reconfigure>().aggregators.values == std::vector<AggregatorId>{6});
  }
}

TEST_CASE("an aggregator is taken up only once every rank could use it") {
  CoordinatorRig rig;
  rig.formOn({5});
  rig.send(0, Candidates{1, {{6, 7}}});
  rig.send(1, Candidates{1, {{6, 7}}});
  CHECK(rig.isSilent());
  rig.send(2, Candidates{1, {{7}}});
  rig.next<Pause>();
  rig.sendFromAll(Paused{1, 0});
  rig.next<Drain>();
  rig.sendFromAll(Drained{1});
  CHECK(rig.next<Reconfigure>().aggregators.values == std::vector<AggregatorId>{5, 7});
}

TEST_CASE("a group ends in order only when all ranks have caught up with the one that left") {
  CoordinatorRig rig;
  rig.formOn({5});
  rig.send(1, Leaving{9});
  CHECK(rig.next<Closing>().finished == 9);
  rig.send(0, CaughtUp{});
  rig.disconnect(1);
  CHECK(rig.isSilent());
  SECTION("they do") {
    rig.send(2, CaughtUp{});
    CHECK(rig.next<End>().orderly);
    rig.disconnect(0);
    CHECK(!rig.coordinator().done());
    rig.disconnect(2);
    CHECK(rig.coordinator().done());
  }
  SECTION("one is lost first") {
    rig.disconnect(2);
    const auto end = rig.next<End>();
    CHECK(!end.orderly);
    CHECK_THAT(end.reason.text, Catch::Contains("rank 2 is lost"));
  }
  SECTION("the aggregator is lost first") {
    rig.send(2, lossOf(5, 1));
    rig.next<Reconfigure>();
    CHECK_THAT(rig.next<End>().reason.text, Catch::Contains("rank 1, whose input is needed again, has exited"));
  }
}

TEST_CASE("the first failure that ends a group is the one that all ranks are told") {
  CoordinatorRig rig;
  rig.formOn({});
  rig.send(2, FailureReport{1, kNoAggregator, {Status::InvalidUsage, "first"}});
  rig.coordinator().end({Status::RemoteError, "second"});
  rig.run();
  CHECK(rig.next<End>().reason.text == "first");
  CHECK(rig.isSilent());
}

}  // namespace
}  // namespace weft::coll
