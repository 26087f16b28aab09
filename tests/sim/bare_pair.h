// Two endpoints on the simulated fabric with no transport above them, for tests of the simulator itself.
#pragma once

#include <array>
#include <vector>

#include "sim/fault_injector.h"

namespace weft::sim {

struct CompletionLog final : fabric::Operation {
  void complete(const fabric::Completion& completion) override { all.push_back(completion); }

  std::vector<fabric::Completion> all;
};

// From a worker's domain on h0 to one on h1, under the scenario's faults.
struct BarePair {
  static constexpr size_t kBytes = 20'000;

  explicit BarePair(const Scenario& scenario) : cluster(scenario), faultInjector(cluster, scenario, [](size_t) {}) {}

  // Posts until the connection stands, and then lets the network run.
  template <class Post>
  bool post(Post tryOnce) {
    fabric::PostResult result = tryOnce();
    for (int tries = 0; tries < 100 && result == fabric::PostResult::Busy; ++tries) {
      pollFor(1ms);
      result = tryOnce();
    }
    pollFor(1ms);
    return result == fabric::PostResult::Pending || result == fabric::PostResult::Finished;
  }
  bool send(size_t bytes) {
    return post([&] { return sender->send(peer, {source.data(), bytes}, sent); });
  }
  bool write(uint32_t immediate) {
    return post([&] { return sender->write(peer, {source.data(), kBytes}, {0, region->key(0), immediate}, sent); });
  }
  bool sendTagged(uint64_t tag) {
    receiver->receiveTagged({target.data(), kBytes}, tag, received);
    return post([&] { return sender->sendTagged(peer, {source.data(), kBytes}, tag, sent); });
  }
  void postReceive() { receiver->receive({target.data(), kBytes}, received); }

  // The completions of remote writes go to `received` too.
  void pollFor(Time span) {
    for (const Time end = world.now() + span; world.now() < end && world.failure().empty();) {
      world.runFor(500us);
      for (Domain* domain : {&near, &far}) {
        std::array<fabric::Completion, 16> completions;
        for (const fabric::Completion& completion : std::span(completions).first(domain->poll(completions))) {
          (completion.operation != nullptr ? *completion.operation : received).complete(completion);
        }
      }
    }
  }

  Domain domainOn(Host& host) {
    return {cluster.wire, host.index(), host.arena(), host.gpus(), host.refusalLog(), true};
  }

  std::vector<std::byte> source = std::vector(kBytes, std::byte{7});
  std::vector<std::byte> target = std::vector(kBytes, std::byte{0});
  CompletionLog sent;
  CompletionLog received;
  Cluster cluster;
  World& world = cluster.world;
  FaultInjector faultInjector;
  Domain near = domainOn(cluster.hosts[0]);
  Domain far = domainOn(cluster.hosts[1]);
  std::unique_ptr<fabric::Region> region =
      far.registerMemory({target.data(), kBytes}, fabric::Access::RemoteWrite, 1).value();
  std::unique_ptr<fabric::Endpoint> sender = near.openEndpoint(0, {}).value();
  std::unique_ptr<fabric::Endpoint> receiver = far.openEndpoint(0, {}).value();
  fabric::PeerAddr peer = sender->insertAddress(receiver->address()).value();
};

// Two hosts of one NIC each, of which the first has this fault from the start.
inline Scenario scenarioWith(const Fault& fault) {
  Scenario scenario;
  scenario.faults = {fault};
  return scenario;
}

}  // namespace weft::sim
