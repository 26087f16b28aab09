#include <array>
#include <catch2/catch.hpp>

#include "unit/link_support.h"

namespace weft::link {
namespace {

// Rounds every 20 ms, of which the test says what has been echoed.
struct Rounds {
  void advance(int rounds) {
    for (; rounds > 0; --rounds) monitor.startRound(now += 20ms);
  }
  bool echo(uint64_t first, uint64_t second) {
    return monitor.record(std::array{RailEcho{first}, RailEcho{second}}, now);
  }

  RailMonitor monitor;
  Time now = 1h;
};

TEST_CASE("a rail fails when it lags behind another in two reports") {
  Rounds rounds;
  rounds.advance(1);
  rounds.echo(1, 1);
  rounds.advance(19);
  rounds.echo(6, 1);
  CHECK(rounds.monitor.lag(1) == 80ms);
  CHECK_FALSE(rounds.monitor.detectFailure(1));
  rounds.echo(12, 1);
  CHECK_FALSE(rounds.monitor.detectFailure(1));
  CHECK_FALSE(rounds.monitor.detectFailure(1));
  rounds.echo(13, 1);
  CHECK(rounds.monitor.detectFailure(1));
  CHECK_FALSE(rounds.monitor.detectFailure(0));
}

TEST_CASE("a peer that is slow on all rails makes none lag") {
  Rounds rounds;
  rounds.advance(60);
  for (uint64_t round = 1; round < 4; ++round) {
    rounds.echo(round, round);
    CHECK(rounds.monitor.lag(0) + rounds.monitor.lag(1) == Time{});
  }
}

TEST_CASE("delivered data, or a raised threshold, keeps a lagging rail from failing") {
  Rounds rounds;
  rounds.advance(1);
  rounds.echo(1, 1);
  rounds.advance(19);
  GENERATE(true, false) ? rounds.monitor.noteDelivery(1, rounds.now) : rounds.monitor.raiseThreshold(1);
  for (uint64_t round = 18; round <= 20; ++round) {
    rounds.echo(round, 1);
    CHECK_FALSE(rounds.monitor.detectFailure(1));
  }
}

TEST_CASE("echoes of rounds that are old or were never sent are ignored") {
  Rounds rounds;
  rounds.advance(5);
  CHECK(rounds.echo(4, 4));
  CHECK_FALSE(rounds.echo(3, 6));
  CHECK(rounds.monitor.latestEcho(0) == 4);
  CHECK(rounds.monitor.latestEcho(1) == 4);
}

TEST_CASE("a rail that is cut one way goes down on that side only, and comes back") {
  LinkPair link(2);
  CHECK(link.a.state(1) == RailState::Connecting);
  link.run(100ms);
  CHECK(link.a.rails.table().allUp());
  link.cutFromA.set(1);
  link.run(400ms);
  CHECK(link.a.state(0) == RailState::Up);
  CHECK(link.a.state(1) == RailState::Down);
  CHECK(link.b.rails.table().allUp());
  link.cutFromA.reset();
  link.run(100ms);
  CHECK(link.a.state(1) == RailState::Suspect);
  CHECK_FALSE(link.a.rails.table().isInUse(1));
  link.run(2s);
  CHECK(link.a.state(1) == RailState::Up);
  CHECK(link.a.rails.table().counters(1).failovers == 1);
}

TEST_CASE("a failover counts although the peer has blamed the rail first") {
  LinkPair link(2);
  link.run(100ms);
  link.cutFromB.set(1);
  link.run(400ms);
  REQUIRE_FALSE(link.a.rails.table().isInUse(1));
  link.cutFromA.set(1);
  link.run(3s);
  CHECK(link.a.rails.table().counters(1).failovers == 1);
}

TEST_CASE("a rail that passes only small packets stays out of use, at both ends, until large ones pass") {
  LinkPair link(2);
  link.run(100ms);
  const size_t rail = link.a.rails.table().controlRail().value();
  link.tamper = [&](std::deque<SentPacket>& packets) {
    std::erase_if(packets, [&](const SentPacket& packet) { return packet.nic == rail && packet.bytes.size() > 3000; });
  };
  link.a.channel.send(Numbered{7}, std::vector<std::byte>(5000));
  link.run(2s);
  CHECK(link.b.received == std::vector<uint32_t>{7});
  CHECK_THAT(link.a.rails.history().describeFaults(),
             Catch::Contains("an MTU of 3000 works, and one of 3100 does not"));
  link.run(20s);
  CHECK_FALSE(link.a.rails.table().isInUse(rail));
  CHECK_FALSE(link.b.rails.table().isInUse(rail));
  link.tamper = nullptr;
  link.run(15s);
  CHECK(link.a.rails.table().isInUse(rail));
  CHECK(link.b.rails.table().isInUse(rail));
}

TEST_CASE("small messages to different peers take different rails") {
  constexpr size_t kRails = 4;
  RailMask taken;
  for (uint32_t peer = 1; peer <= kRails; ++peer) {
    LinkPair link(kRails, peer);
    link.run(100ms);
    taken.set(link.a.rails.table().controlRail().value());
  }
  CHECK(taken.count() == kRails);
}

TEST_CASE("a rail that only waits out its hold-down is preferred to one that loses packets") {
  LinkPair link(2);
  link.run(100ms);
  const RailTable& rails = link.a.rails.table();
  size_t probes = 0;
  link.tamper = [&](std::deque<SentPacket>& packets) {
    std::erase_if(packets, [&](const SentPacket& packet) {
      return packet.nic == 0 && packet.bytes.size() > 180 && ++probes % 20 == 0;
    });
  };
  link.b.rails.tester().onDamage(0, 1);
  link.run(3s);
  REQUIRE(rails.faultAtPeer(0) == RailFault::Lossy);
  link.a.rails.tester().onDamage(1, 1);
  link.run(2500ms);
  CHECK(link.a.state(1) == RailState::Suspect);
  CHECK(rails.isInUse(1));
  CHECK_FALSE(rails.isInUse(0));
}

// Runs the test on trains that take as long as `timeFor` says.
SpeedTest timeTrains(const std::function<Time(size_t bytes)>& timeFor, bool isReadAtOnce = false) {
  SpeedTest test;
  for (int train = 0; train < 100 && test.outcome() == SpeedTest::Outcome::Open; ++train) {
    const Time taken = timeFor(test.trainBytes());
    test.add(test.trainBytes(), isReadAtOnce ? 10us : taken, taken);
  }
  return test;
}

TEST_CASE("trains measure a slow link, but not a process that waits for a CPU") {
  const SpeedTest slow = timeTrains([](size_t bytes) { return static_cast<int64_t>(bytes) * 1us; });
  CHECK(slow.outcome() == SpeedTest::Outcome::Steady);
  CHECK(slow.bestRate() == Approx(1e6));
  CHECK(timeTrains([](size_t) { return Time(4ms); }).outcome() == SpeedTest::Outcome::Unsteady);
  CHECK(timeTrains([](size_t) { return Time(100us); }).outcome() == SpeedTest::Outcome::TooFastToTime);
}

TEST_CASE("a peer that reads whole trains at once does not make a slow link look fast") {
  const SpeedTest test = timeTrains([](size_t bytes) { return static_cast<int64_t>(bytes) * 1us; }, true);
  CHECK(test.outcome() == SpeedTest::Outcome::TooFastToTime);
  CHECK(test.bestRate() <= Approx(2e6));
}

TEST_CASE("total silence blames no rail, until the others are back without it") {
  LinkPair link(2);
  link.run(100ms);
  link.cutFromB.set();
  link.run(1200ms);
  CHECK(link.a.state(0) == RailState::Silent);
  CHECK(link.a.state(1) == RailState::Silent);
  CHECK_FALSE(link.a.rails.table().controlRail());
  link.cutFromB.reset();
  link.cutFromA.set(1);
  link.run(1s);
  CHECK(link.a.state(0) == RailState::Up);
  link.run(5s);
  CHECK(link.a.state(1) == RailState::Down);
  CHECK(link.a.rails.table().counters(0).failovers == 0);
}

TEST_CASE("a rail that never answers holds traffic up for a second, and is then skipped") {
  LinkPair link(2);
  link.cutFromA.set(0);
  link.run(900ms);
  CHECK_FALSE(link.a.rails.ready());
  link.run(200ms);
  CHECK(link.a.rails.ready());
  CHECK(link.a.state(0) == RailState::Skipped);
  CHECK(link.a.rails.table().controlRail() == 1);
}

}  // namespace
}  // namespace weft::link
