// GPU memory under one fault at a time. The seeds mix it with everything else.
#include <catch2/catch.hpp>

#include "sim/simulation.h"
#include "sim/stream.h"

namespace weft::sim {
namespace {

Scenario streamToGpu(size_t bytes, size_t rails, std::optional<int> sourceGpu) {
  constexpr int kMessages = 120;
  Scenario scenario = streamOf(kMessages, bytes, rails, Protocol::Rdma);
  scenario.traits.takesGpuMemory = true;
  scenario.traits.needsChecksums = false;
  scenario.traits.cheapEndpoints = false;
  scenario.flows[0].sender.pace = 60ms;
  scenario.healsAt = 4s;
  for (std::vector<MessagePlan>& group : scenario.flows[0].groups) {
    group[0].sourceGpu = sourceGpu;
    group[0].targetGpu = 1;
  }
  return scenario;
}

// As under NCCL's LL protocol: small messages from host memory, to steps of a buffer on the GPU.
Scenario llToGpu(Provider provider, size_t bytes, size_t rails) {
  Scenario scenario = streamToGpu(bytes, rails, std::nullopt);
  scenario.traits = traitsOf(provider, Protocol::Rdma);
  scenario.traits.takesGpuMemory = true;
  for (HostPlan& host : scenario.hosts) host.eagerBytes = shippedEagerBytes(scenario.traits);
  for (std::vector<MessagePlan>& group : scenario.flows[0].groups) group[0].room = 8192;
  return scenario;
}

Gpus::Landings landingsOf(const Scenario& scenario) {
  Simulation simulation(scenario);
  CHECK_THAT(simulation.run(), Catch::Equals(""));
  CHECK(simulation.flow(0).groupsReceived == simulation.flow(0).groups());
  return simulation.cluster().hosts[1].gpus().landings();
}

TEST_CASE("a small message whose receive is posted goes straight to the GPU, in one transfer") {
  const Provider provider = GENERATE(Provider::OrderedEfaDirect, Provider::Verbs, Provider::Cxi);
  Scenario scenario = llToGpu(provider, GENERATE(16U, 8192U), GENERATE(1U, 4U));
  scenario.flows[0].receiver.window = 8;
  scenario.flows[0].sender.window = 1;
  const auto [direct, copies] = landingsOf(scenario);
  CHECK(direct + copies == scenario.flows[0].groups.size());
  CHECK(copies <= 16);  // a new sender sees its first grant when it polls, which it does every 16 sends
}

TEST_CASE("a small message that is ahead of its receive does not wait for it") {
  Scenario scenario = llToGpu(Provider::OrderedEfaDirect, 16, 1);
  scenario.flows[0].receiver.pace = 30ms;
  scenario.flows[0].sender.pace = {};
  scenario.flows[0].sender.window = 1;
  CHECK(landingsOf(scenario).copies > 100);
}

TEST_CASE("small messages to host memory stay eager beside those that go straight to a GPU") {
  Scenario scenario = llToGpu(Provider::OrderedEfaDirect, 16, 1);
  for (size_t index = 1; index < scenario.flows[0].groups.size(); index += 2) {
    scenario.flows[0].groups[index][0] = {0, 16, 100'000};
  }
  Simulation simulation(scenario);
  CHECK_THAT(simulation.run(), Catch::Equals(""));
  CHECK(simulation.cluster().hosts[1].gpus().landings().direct > 50);
  CHECK_FALSE(simulation.cluster().world.reached(Mark::SmallMessageWritten));
}

TEST_CASE("a receiver's lost NIC stalls copies and flushes for less than a second") {
  const Fault::Kind kind = GENERATE(Fault::Kind::LoudCut, Fault::Kind::SilentCut);
  const size_t nic = GENERATE(0U, 1U);
  const size_t bytes = GENERATE(8U, 96U * 1024);
  Scenario scenario = streamToGpu(bytes, 2, GENERATE(std::optional<int>(), std::optional(0)));
  scenario.faults = {{kind, 1, nic, 500ms, 3500ms, true}};
  CAPTURE(kind, nic, bytes);

  Simulation simulation(scenario);
  CHECK_THAT(simulation.run(), Catch::Equals(""));
  CHECK(simulation.flow(0).groupsReceived == simulation.flow(0).groups());
  CHECK(simulation.receiver(0).longestStall() < 1s);
}

// The simulated GPU fails the run if a flush ends before what the lost NIC wrote has been made visible.
TEST_CASE("without the driver's flush, a flush waits for its lost NIC, and fails if that stays away") {
  const bool returns = GENERATE(true, false);
  size_t held = 0;
  for (Time start = 500ms; start < 700ms; start += 7ms) {
    Scenario scenario = streamToGpu(96U * 1024, 2, std::nullopt);
    scenario.flows[0].sender.pace = 10ms;
    scenario.flows[0].receiver.pace = 10ms;
    for (HostPlan& host : scenario.hosts) host.peerTimeout = 10s;
    scenario.hosts[1].driverFlushes = false;
    const Time length = returns ? 3s : 20s;
    scenario.faults = {{Fault::Kind::LoudCut, 1, 0, start - 450ms, length, true}};
    scenario.healsAt = start + length;
    Simulation simulation(scenario);
    CHECK_THAT(simulation.run(), Catch::Equals(""));
    if (returns) {
      CHECK(simulation.flow(0).groupsReceived == simulation.flow(0).groups());
      held += simulation.receiver(0).longestStall() > 2s ? 1U : 0U;
    } else if (simulation.receiver(0).error() != Status::Ok) {
      CHECK_THAT(base::join(simulation.cluster().hosts[1].warnings()),
                 Catch::Contains("GPU sees what nic0 has received"));
      ++held;
    }
  }
  CHECK(held > 0);
}

TEST_CASE("closing a comm waits for a copy to the GPU that its NIC is still reading") {
  Scenario scenario = streamOf(8, 57, 1, Protocol::SendRecv);
  scenario.seed = GENERATE(range(0U, 20U));
  scenario.traits = traitsOf(Provider::Cxi, Protocol::SendRecv);
  scenario.traits.takesGpuMemory = true;
  for (std::vector<MessagePlan>& group : scenario.flows[0].groups) group[0].targetGpu = 1;
  scenario.flows[0].receiver.ending = CallerPlan::Ending::Close;
  scenario.flows[0].receiver.waitsForLanding = true;
  CHECK_THAT(Simulation(scenario).run(), Catch::Equals(""));
}

TEST_CASE("a NIC that cannot reach its GPU ends in one error that says so") {
  const Protocol protocol = GENERATE(Protocol::Rdma, Protocol::SendRecv);
  Scenario scenario = streamToGpu(8, 2, std::nullopt);
  for (HostPlan& host : scenario.hosts) host.peerTimeout = 10s;
  for (HostPlan& host : scenario.hosts) host.protocol = protocol;
  scenario.quirks.readsFail = true;
  scenario.hosts[1].driverFlushes = false;
  Simulation simulation(scenario);
  CHECK_THAT(simulation.run(), Catch::Equals(""));
  CHECK(simulation.receiver(0).error() == Status::SystemError);
  const std::vector<std::string>& warnings = simulation.cluster().hosts[1].warnings();
  CAPTURE(warnings);
  REQUIRE(warnings.size() == 1);
  CHECK_THAT(warnings[0], Catch::Contains("GPU memory for 10 s (nic") && Catch::Contains("NCCL_NET_GDR_LEVEL"));
}

TEST_CASE("a flush reads only on the NICs that wrote") {
  Scenario scenario = streamToGpu(8, 4, 0);
  scenario.traits.hasImmediateData = GENERATE(true, false);
  scenario.flows[0].receiver.window = 1;
  Simulation simulation(scenario);
  CHECK_THAT(simulation.run(), Catch::Equals(""));
  CHECK(simulation.cluster().wire.readsPosted() == simulation.flow(0).groups());
}

TEST_CASE("where reads flush nothing, invisible writes are caught") {
  Scenario scenario = streamToGpu(GENERATE(8U, 96U * 1024), 2, std::nullopt);
  scenario.quirks.readsFlushNothing = true;
  CHECK_THAT(Simulation(scenario).run(), Catch::StartsWith("unflushed"));
}

}  // namespace
}  // namespace weft::sim
