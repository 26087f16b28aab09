// What the link layer and the protocols must do for efa's own protocol. tests/efa runs them on the real provider.
#include <catch2/catch.hpp>

#include "rdma/write_budget.h"
#include "sim/simulation.h"
#include "sim/stream.h"

namespace weft::sim {
namespace {

Scenario streamOnEfa(size_t messages, size_t bytes, Protocol protocol) {
  Scenario scenario = streamOf(messages, bytes, 1, protocol);
  scenario.traits = traitsOf(Provider::Efa, protocol);
  scenario.quirks = {.connects = false, .sendsFinishEarly = false, .copiedAtOnceBytes = 0};
  return scenario;
}

TEST_CASE("a rail heals though its control endpoint will never reach the peer again") {
  Scenario scenario = streamOnEfa(200, size_t{256} * 1024, GENERATE(Protocol::Rdma, Protocol::SendRecv));
  scenario.quirks.givesUpAfter = 500ms;
  scenario.quirks.lossEndsAPath = true;
  scenario.faults = {{.kind = Fault::Kind::SilentCut, .start = 100ms, .length = 2s}};
  scenario.healsAt = 2100ms;
  Simulation simulation(scenario);
  CHECK_THAT(simulation.run(), Catch::Equals(""));
  CHECK(simulation.flow(0).groupsReceived == 200);
  CHECK(simulation.receiver(0).longestStall() < 4s);
}

TEST_CASE("writes do not overrun the completion queue of a process that is stopped") {
  Scenario scenario = streamOnEfa(400, size_t{96} * 1024, Protocol::Rdma);
  scenario.quirks.movesOnlyWhenPolled = false;
  scenario.traits.maxUnreadWrites = 16;
  scenario.traits.maxBulkBytes = size_t{16} * 1024;
  scenario.flows.assign(4, scenario.flows[0]);
  scenario.faults = {{.kind = Fault::Kind::Stop, .host = 1, .start = 100ms, .length = 300ms}};
  scenario.healsAt = 400ms;
  Simulation simulation(scenario);
  CHECK_THAT(simulation.run(), Catch::Equals(""));
  for (size_t flow = 0; flow < 4; ++flow) CHECK(simulation.flow(flow).groupsReceived == 400);
}

TEST_CASE("buffers that were exposed early never keep an announced message waiting") {
  rdma::WriteBudget budget(GENERATE(size_t{1100}, size_t{31232}));
  rdma::WriteBudget::Holdings peer;
  while (budget.take(1, peer, true)) continue;
  CHECK(peer.early > 0);
  CHECK(budget.take(rdma::WriteBudget::costOf(kMaxMessageBytes), peer, false));
}

}  // namespace
}  // namespace weft::sim
