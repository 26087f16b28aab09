// What only providers on kernel sockets do: sleep, listen, and run out of descriptors.
#include <linux/filter.h>
#include <malloc.h>
#include <poll.h>

#include <random>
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

// The listener, and each socket that it accepts, then drops the segments that end a write.
void loseRequestsAt(const base::SocketAddress& address) {
  constexpr uint32_t kFlagsOffset = 13;
  constexpr uint32_t kPush = 8;
  std::array<sock_filter, 4> code{{BPF_STMT(BPF_LD | BPF_B | BPF_ABS, kFlagsOffset),
                                   BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, kPush, 0, 1), BPF_STMT(BPF_RET | BPF_K, 0),
                                   BPF_STMT(BPF_RET | BPF_K, UINT32_MAX)}};
  const sock_fprog filter{code.size(), code.data()};
  for (int descriptor = 0; descriptor < 1024; ++descriptor) {
    const auto bound = base::SocketAddress::boundTo(descriptor);
    if (bound && bound->port() == address.port())
      REQUIRE(setsockopt(descriptor, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter) == 0);
  }
}

TEST_CASE("an endpoint can be destroyed after it has accepted connections whose requests were lost") {
  constexpr size_t kConnections = 10;
  Side side(Driver::Caller);
  if (!side.domain->traits().cheapEndpoints) return;
  const size_t descriptors = openDescriptors();
  loseRequestsAt(side.socketAddress());
  // Each client's FIN arrives, and that completes its handshake.
  for (size_t i = 0; i < kConnections; ++i) static_cast<void>(Client(side.socketAddress(), "request"));
  REQUIRE(eventually([&] { return side.poll(), openDescriptors() == descriptors + kConnections; }, 10s));
  side.endpoint = take(side.domain->openEndpoint(0, {}));
  CHECK(openDescriptors() == descriptors);
}

TEST_CASE("endpoints can be destroyed at any step of connecting to each other and to themselves") {
  Bytes message = pattern(8);
  CountingOp sent;
  std::array sides{Side(Driver::Caller), Side(Driver::Caller), Side(Driver::Caller)};
  if (!sides[0].domain->traits().cheapEndpoints) return;
  const size_t descriptors = openDescriptors();
  std::minstd_rand random(1);
  for (int step = 0; step < 5000; ++step) {
    Side& side = sides[random() % sides.size()];
    if (const auto choice = random() % 16; choice == 0) {
      side.endpoint = take(side.domain->openEndpoint(0, {}));
    } else if (choice < 8) {
      const fabric::PeerAddr peer =
          take(side.endpoint->insertAddress(sides[choice % sides.size()].endpoint->address()));
      static_cast<void>(side.endpoint->send(peer, {message.data(), message.size()}, sent));
      side.endpoint->removeAddress(peer);
    } else {
      side.poll();
    }
  }
  for (Side& side : sides) side.endpoint = take(side.domain->openEndpoint(0, {}));
  CHECK(openDescriptors() == descriptors);
}

TEST_CASE("endpoints and their connections leave no memory behind") {
  constexpr size_t kRounds = 200;
  Pair pair(Driver::Caller);
  if (!pair.to.domain->traits().cheapEndpoints) return;
  const auto heapAfter = [&](size_t rounds) {
    for (; rounds > 0; --rounds) {
      for (Side* side : {&pair.from, &pair.to}) {
        side->endpoint = take(side->domain->openEndpoint(0, {}));
        side->regions.clear();
      }
      pair.peer = take(pair.from.endpoint->insertAddress(pair.to.endpoint->address()));
      pair.exchange(1);
    }
    return mallinfo2().uordblks;
  };
  const size_t before = heapAfter(20);
  CHECK(heapAfter(kRounds) < before + 200 * kRounds);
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
