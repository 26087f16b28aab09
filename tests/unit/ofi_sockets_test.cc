// What only providers on kernel sockets do: sleep, listen, and run out of descriptors.
#include <poll.h>

#include <thread>

#include "unit/ofi_support.h"

namespace weft::test {
namespace {

TEST_CASE("a domain that was busy can sleep again, and is woken") {
  const auto provider = loopbackProvider();
  Pair pair(Driver::Caller);
  pair.to.endpoint.reset();
  pair.to.domain = take(provider->openDomain(0, ofi::WaitObject::Fd));
  REQUIRE((pair.to.domain->wakeDescriptor() >= 0) == provider->traits().cheapEndpoints);
  if (!provider->traits().cheapEndpoints) return;
  pair.to.endpoint = take(pair.to.domain->openEndpoint(0, {}));
  pair.peer = take(pair.from.endpoint->insertAddress(pair.to.endpoint->address()));
  pair.exchange(1000);
  REQUIRE(pair.pollUntil([&] { return pair.to.domain->prepareToSleep(); }));

  Bytes message = pattern(8);
  CountingOp sent;
  REQUIRE(pair.from.endpoint->send(pair.peer, {message.data(), 8}, sent) == PostResult::Finished);
  pollfd wake{pair.to.domain->wakeDescriptor(), POLLIN, 0};
  CHECK(poll(&wake, 1, 30'000) == 1);
}

TEST_CASE("a sleeping worker takes a long write that brings it no completion until the end", "[threads]") {
  Bytes source = pattern(32 * kMiB);
  Bytes target(source.size());
  Pair pair(Driver::Worker);
  pair.exchange(1);
  const fabric::WriteTarget place = pair.to.expose(target, 0, 1);
  const fabric::Buffer local = pair.from.buffer(source);
  std::this_thread::sleep_for(50ms);
  CountingOp written;
  REQUIRE(pair.from.endpoint->write(pair.peer, local, place, written) == PostResult::Pending);
  CHECK(pair.pollUntil([&] { return written.successes == 1; }));
}

TEST_CASE("stray connections at an endpoint's listener neither block it nor leak") {
  Pair pair(Driver::Caller);
  pair.exchange(1);
  const size_t descriptors = openDescriptors();
  const std::string promisesMore = std::string("\x03\x00\x00\x2a", 4) + std::string(28, '\0');
  for (const std::string& opening : {std::string(), std::string("x"), std::string(300, '\xff')}) {
    const Client stays(pair.to.socketAddress(), opening);
    static_cast<void>(Client(pair.to.socketAddress(), opening));
    pair.pollFor(30ms);
    pair.exchange(200);
  }
  CHECK(pair.pollUntil([&] { return openDescriptors() <= descriptors; }, 3s));

  const Client stalls(pair.to.socketAddress(), promisesMore);
  pair.pollFor(30ms);
  pair.exchange(200);
}

TEST_CASE("an endpoint can be destroyed while connections to it are half made") {
  Side side(Driver::Caller);
  const size_t descriptors = openDescriptors();
  for (int polls = 0; polls < 3; ++polls) {
    const Client silent(side.socketAddress());
    const Client brief(side.socketAddress(), "x");
    for (int i = 0; i < polls; ++i) side.poll();
    side.endpoint = take(side.domain->openEndpoint(0, {}));
    if (side.domain->traits().cheapEndpoints) CHECK(openDescriptors() == descriptors + 2);  // only the clients' ends
    silent.say("late");
    side.poll();
    CHECK(eventually([&] { return silent.wasClosed() && brief.wasClosed(); }, 3s));
  }
  CHECK(openDescriptors() <= descriptors);
}

TEST_CASE("a damaged header does not make a message longer than its buffer") {
  Pair pair(Driver::Caller);
  if (!pair.to.domain->traits().cheapEndpoints) return;
  pair.exchange(50'000);
  Bytes space(100);
  CountingOp received;
  REQUIRE(pair.to.endpoint->receive(pair.to.buffer(space), received) == PostResult::Pending);
  // Its own length is 0, so tcp takes the message's length from the previous header.
  const std::array<uint8_t, 16> header{3};
  REQUIRE(send(pair.sendersSocket(), header.data(), header.size(), 0) == 16);
  REQUIRE(pair.pollUntil([&] { return received.total() == 1; }));
  CHECK(received.errors == 1);
  CHECK(received.value <= space.size());
}

TEST_CASE("running out of descriptors names the limit") {
  Bytes message = pattern(8);
  Pair pair(Driver::Caller);
  const Client waiting(pair.to.socketAddress(), "x");
  const CapturedWarnings warnings;
  CountingOp sent;
  Result<std::unique_ptr<fabric::Endpoint>> endpoint;
  PostResult result = PostResult::Pending;
  {
    const DescriptorsExhausted exhausted;
    endpoint = pair.from.domain->openEndpoint(0, {});
    result = pair.from.endpoint->send(pair.peer, {message.data(), 8}, sent);
    pair.pollFor(30ms);
  }
  REQUIRE_FALSE(endpoint);
  CHECK_THAT(endpoint.error().message, Catch::Contains("RLIMIT_NOFILE"));
  CHECK(result == PostResult::Failed);
  CHECK(warnings.containing("reach a peer") == 1);
  CHECK(warnings.containing("accept") == 1);
  CHECK(warnings.containing("RLIMIT_NOFILE") == 2);
}

}  // namespace
}  // namespace weft::test
