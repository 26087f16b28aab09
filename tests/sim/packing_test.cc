// Packing under a steady stream of floats.
#include <catch2/catch.hpp>

#include "sim/simulation.h"
#include "sim/stream.h"
#include "stats/snapshot.h"

namespace weft::sim {
namespace {

constexpr size_t kPackedMessage = size_t{256} * 1024 + 6;

Scenario streamOfFloats(size_t messages, size_t rails, base::Packing packing) {
  Scenario scenario = streamOf(messages, kPackedMessage, rails);
  scenario.flows[0].content = Content::Floats;
  scenario.hosts[0].packing = packing;
  return scenario;
}

// Runs it to its end, which checks every byte. Returns the sender's counters.
stats::DeviceSnapshot sentIn(Simulation& simulation) {
  Host& host = simulation.cluster().hosts[0];
  simulation.cluster().world.runUntil([&] { return simulation.sender(0).over(); }, 60s);
  stats::DeviceSnapshot snapshot;
  host.call([&] { host.transport().measure(snapshot); });
  CHECK_THAT(simulation.run(), Catch::Equals(""));
  return snapshot;
}

TEST_CASE("floats are packed on a slow link, and the counters say what the link has carried") {
  Scenario scenario = streamOfFloats(60, 1, base::Packing::Auto);
  scenario.hosts[1].workers = GENERATE(0U, 2U);
  Simulation simulation(scenario);
  const stats::DeviceSnapshot sent = sentIn(simulation);
  const uint64_t landed = simulation.cluster().network.fabricLinks(1)[0]->bulkBytesLanded;
  CHECK(landed < sent.traffic.sent.bytes * 8 / 10);
  CHECK(landed == sent.traffic.sent.bytes - sent.traffic.packed.savedBytes());
  CHECK(sent.allRails.deliveredBytes < landed + landed / 100);
  CHECK(sent.allRails.retransmissions == 0);
}

TEST_CASE("nothing is packed if that is turned off, the bytes are noise, or the protocol is sendrecv") {
  Scenario scenario = streamOfFloats(10, 1, base::Packing::Always);
  SECTION("off") { scenario.hosts[0].packing = base::Packing::Off; }
  SECTION("noise") { scenario.flows[0].content = Content::Noise; }
  SECTION("sendrecv") { scenario.hosts[0].protocol = scenario.hosts[1].protocol = Protocol::SendRecv; }
  Simulation simulation(scenario);
  CHECK(sentIn(simulation).traffic.packed.bytes == 0);
  CHECK(simulation.cluster().network.fabricLinks(1)[0]->bulkBytesLanded == 10 * kPackedMessage);
}

TEST_CASE("packed stripes that are damaged or cut off are sent again") {
  using enum Fault::Kind;
  Scenario scenario = streamOfFloats(60, 2, base::Packing::Always);
  scenario.hosts[1].workers = GENERATE(0U, 2U);
  scenario.faults = {{.kind = GENERATE(Corruption, SilentCut),
                      .host = 1,
                      .nic = GENERATE(0U, 1U),
                      .start = 15ms,
                      .length = 2s,
                      .waitsForLanding = true,
                      .aboveBytes = 10'000}};
  scenario.healsAt = 3s;
  CAPTURE(scenario.hosts[1].workers, scenario.faults[0].kind, scenario.faults[0].nic);
  Simulation simulation(scenario);
  const stats::DeviceSnapshot sent = sentIn(simulation);
  CHECK(sent.traffic.packed.bytes > sent.traffic.sent.bytes / 2);
  CHECK(sent.allRails.retransmissions > 0);
}

}  // namespace
}  // namespace weft::sim
