// The simulated fabric itself: that it keeps the promises of fabric.h, and that its faults do what they say.
#include <catch2/catch.hpp>

#include "base/crc32c.h"
#include "sim/bare_pair.h"

namespace weft::sim {
namespace {

TEST_CASE("a checksum goes with each write and tagged message, and corruption always spoils it") {
  const bool corrupts = GENERATE(false, true);
  const bool tagged = GENERATE(false, true);
  BarePair pair(corrupts ? scenarioWith({.kind = Fault::Kind::Corruption, .lasts = true}) : Scenario{});
  REQUIRE(pair.receiver->enableWrites());
  for (uint32_t number = 0; number < 40; ++number) {
    REQUIRE((tagged ? pair.sendTagged(uint64_t{1} << 40 | number) : pair.write(number)));
    pair.pollFor(5ms);
    REQUIRE(pair.received.all.size() == number + 1);
    const fabric::Completion& completion = pair.received.all.back();
    CHECK((completion.checksum == base::crc32c(pair.target, tagged ? number : completion.value)) != corrupts);
  }
  CHECK(pair.world.reached(Mark::ImmediateDamaged) == (corrupts && !tagged));
  CHECK(pair.world.reached(Mark::ChecksumDamaged) == corrupts);
}

TEST_CASE("a host learns of a loud cut and of its end after the carrier's lag") {
  Scenario scenario = scenarioWith({.kind = Fault::Kind::LoudCut, .length = 100ms});
  scenario.quirks.carrierLagsBy = 20ms;
  BarePair pair(scenario);
  for (const auto& [span, nics] : {std::pair(10ms, 0), {20ms, 1}, {80ms, 1}, {20ms, 0}}) {
    pair.world.runFor(span);
    CHECK(pair.near.nicsWithoutCarrier() == nics);
    CHECK(pair.far.nicsWithoutCarrier() == 0);
  }
}

TEST_CASE("a message above the MTU blocks its connection until the fault ends, and without one is lost") {
  Scenario scenario = scenarioWith({.kind = Fault::Kind::SmallMtu, .length = 100ms, .aboveBytes = 1500});
  const bool connects = scenario.quirks.connects = GENERATE(true, false);
  BarePair pair(scenario);
  for (const size_t bytes : {1500U, 1501U, 10U}) {
    pair.postReceive();
    REQUIRE(pair.send(bytes));
  }
  pair.pollFor(50ms);
  CHECK(pair.received.all.size() == (connects ? 1 : 2));
  CHECK(pair.cluster.wire.find(pair.receiver->address())->held.size() == (connects ? 1 : 0));
  pair.pollFor(200ms);
  CHECK(pair.received.all.size() == (connects ? 3 : 2));
}

TEST_CASE("a connection that dies holds its receive until the receiving endpoint closes") {
  BarePair pair(scenarioWith({.kind = Fault::Kind::DyingConnections, .length = 100ms}));
  const bool tagged = GENERATE(false, true);
  if (!tagged) pair.postReceive();
  REQUIRE((tagged ? pair.sendTagged(1) : pair.send(1000)));
  pair.pollFor(200ms);
  REQUIRE(pair.send(10));
  pair.sender.reset();
  pair.pollFor(1s);
  CHECK(pair.received.all.empty());
  CHECK(pair.cluster.wire.find(pair.receiver->address())->unexpected.empty());
  pair.receiver.reset();
  pair.pollFor(1ms);
  REQUIRE(pair.received.all.size() == 1);
  CHECK(pair.received.all[0].error == ECANCELED);
}

TEST_CASE("a slow link and a lossy one deliver late, and intact") {
  const auto timeToWrite = [](const Fault& fault) {
    Scenario scenario = scenarioWith(fault);
    scenario.hosts[0].nics[0].trueMbps = 100;
    scenario.traits.retransmitsAfter = 100ms;
    BarePair pair(scenario);
    REQUIRE((pair.receiver->enableWrites() && pair.write(0)));
    while (pair.sent.all.empty() && pair.world.now() < 1s) pair.pollFor(1ms);
    CHECK(pair.target == pair.source);
    return pair.world.now() / 1ms;
  };
  CHECK(timeToWrite({.kind = Fault::Kind::Slowness, .lasts = true, .slowdown = 100}) == Approx(165).margin(8));
  CHECK(timeToWrite({.kind = Fault::Kind::Slowness, .length = 30ms, .slowdown = 100}) < 45);
  CHECK(timeToWrite({.kind = Fault::Kind::Loss, .length = 30ms}) == Approx(105).margin(8));
}

}  // namespace
}  // namespace weft::sim
