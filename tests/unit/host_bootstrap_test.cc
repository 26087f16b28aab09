#include "host/bootstrap.h"

#include <sys/wait.h>

#include <deque>

#include "unit/system_support.h"

namespace weft::test {
namespace {

using fabric::BootstrapEvent;
using Bytes = std::vector<std::byte>;
using Kind = BootstrapEvent::Kind;
using namespace std::chrono_literals;

struct ManualClock final : fabric::Clock {
  fabric::Time now() override { return time; }
  fabric::Time time{0};
};

fabric::Nic loopback(const char* address) { return {"lo", ip(address), 8, 10000}; }

struct Node {
  explicit Node(const std::vector<fabric::Nic>& nics = {loopback("127.0.0.1")}, host::PortRange ports = {})
      : bootstrap(take(host::openBootstrap(nics, ports, clock))) {}

  void poll() {
    while (auto event = bootstrap->poll()) events.push_back(std::move(*event));
  }
  [[nodiscard]] base::SocketAddress address() const { return {bootstrap->interfaces()[0].ip, bootstrap->port()}; }

  ManualClock clock;
  std::unique_ptr<fabric::Bootstrap> bootstrap;
  std::deque<BootstrapEvent> events;
};

struct TwoNodes {
  BootstrapEvent next(Node& node, Kind kind) {
    REQUIRE(eventually([&] {
      client.poll();
      if (server.bootstrap) server.poll();
      return !node.events.empty();
    }));
    BootstrapEvent event = std::move(node.events.front());
    node.events.pop_front();
    REQUIRE(event.kind == kind);
    return event;
  }
  fabric::SocketId connect(const Bytes& hello = Bytes(5)) {
    return client.bootstrap->connect(0, server.address().ip(), server.address().port(), hello);
  }

  Node client;
  Node server;
};

TEST_CASE_METHOD(TwoNodes, "a hello and a reply cross, and the end is seen") {
  const size_t size = GENERATE(size_t{0}, size_t{300}, fabric::Bootstrap::kMaxMessageBytes);
  const fabric::SocketId outgoing = connect(Bytes(size, std::byte{1}));
  const BootstrapEvent hello = next(server, Kind::Message);
  CHECK(hello.message == Bytes(size, std::byte{1}));

  server.bootstrap->reply(hello.socket, Bytes(size, std::byte{2}));
  server.bootstrap->close(hello.socket);
  server.bootstrap->close(hello.socket);
  const BootstrapEvent reply = next(client, Kind::Message);
  CHECK(reply.socket == outgoing);
  CHECK(reply.message == Bytes(size, std::byte{2}));
  CHECK(next(client, Kind::Lost).error == 0);
  CHECK(server.events.empty());
}

TEST_CASE_METHOD(TwoNodes, "every failure to connect is an event, unless the socket was closed") {
  const base::SocketAddress gone = server.address();
  server.bootstrap.reset();
  const fabric::SocketId refused = client.bootstrap->connect(std::nullopt, gone.ip(), gone.port(), {});
  CHECK(next(client, Kind::Refused).socket == refused);

  client.bootstrap->close(client.bootstrap->connect(0, gone.ip(), gone.port(), {}));
  const fabric::SocketId mismatched = client.bootstrap->connect(0, ip("::1"), gone.port(), {});
  CHECK(next(client, Kind::Lost).socket == mismatched);
  client.bootstrap->connect(0, gone.ip(), gone.port(), Bytes(fabric::Bootstrap::kMaxMessageBytes + 1));
  CHECK(next(client, Kind::Lost).error == EMSGSIZE);
}

TEST_CASE_METHOD(TwoNodes, "it listens at one port on the given addresses, and nowhere else") {
  const CapturedWarnings warnings;
  const fabric::Nic unbindable{"absent", ip("fe80::1"), 64, 10000};
  server.bootstrap = take(
      host::openBootstrap(std::vector{loopback("127.0.0.2"), unbindable, loopback("127.0.0.3")}, {}, server.clock));
  CHECK(server.bootstrap->interfaces().size() == 2);
  CHECK(warnings.containing("absent") == 1);
  for (const char* address : {"127.0.0.2", "127.0.0.3"}) {
    client.bootstrap->connect(0, ip(address), server.bootstrap->port(), {});
    next(server, Kind::Message);
  }
  client.bootstrap->connect(0, ip("127.0.0.4"), server.bootstrap->port(), {});
  next(client, Kind::Refused);
  CHECK_FALSE(host::openBootstrap(std::vector{unbindable}, {}, server.clock));
}

TEST_CASE("a port range is kept to, and named when it is full") {
  const std::vector nics{loopback("127.0.0.5")};
  const host::PortRange range{21720, 21721};
  Node first(nics, range);
  const Node second(nics, range);
  CHECK(first.bootstrap->port() + second.bootstrap->port() == range.low + range.high);
  const auto third = host::openBootstrap(nics, range, first.clock);
  REQUIRE_FALSE(third);
  CHECK_THAT(third.error().message, Catch::Contains("FI_TCP_PORT_HIGH_RANGE"));
}

TEST_CASE_METHOD(TwoNodes, "junk is closed at once and unseen") {
  const std::string opening = GENERATE("G", "GET / HTTP/1.0\r\n\r\n", "weft?\n\xff\xff");
  const Client junk(server.address(), opening);
  CHECK(eventually([&] { return server.poll(), junk.wasClosed(); }));
  CHECK(server.events.empty());
}

TEST_CASE_METHOD(TwoNodes, "a hello may come in pieces, but only once") {
  const std::string frame("weft?\n\x02\x00hi", 10);
  const Client slow(server.address());
  for (const char byte : frame) {
    server.poll();
    CHECK(server.events.empty());
    slow.say({&byte, 1});
  }
  CHECK(next(server, Kind::Message).message.size() == 2);
  slow.say(frame);
  CHECK(next(server, Kind::Lost).error == EPROTO);
}

TEST_CASE_METHOD(TwoNodes, "silent strangers make way for a real peer, and expire") {
  std::deque<Client> strangers;
  for (int i = 0; i < 200; ++i) {
    strangers.emplace_back(server.address());
    server.poll();
  }
  connect();
  const BootstrapEvent hello = next(server, Kind::Message);
  CHECK(eventually([&] { return strangers.front().wasClosed(); }));
  CHECK_FALSE(strangers.back().wasClosed());

  server.clock.time += 1min;
  CHECK(eventually([&] { return server.poll(), strangers.back().wasClosed(); }));
  server.bootstrap->reply(hello.socket, {});
  next(client, Kind::Message);
}

TEST_CASE_METHOD(TwoNodes, "without descriptors it warns once, and accepts when there are some again") {
  const CapturedWarnings warnings;
  connect();
  {
    const DescriptorsExhausted exhausted;
    for (int i = 0; i < 10; ++i, server.clock.time += 1s) server.poll();
  }
  CHECK(warnings.containing("RLIMIT_NOFILE") == 1);
  next(server, Kind::Message);
}

TEST_CASE_METHOD(TwoNodes, "a forked child does not keep a dead process's sockets open") {
  connect();
  next(server, Kind::Message);
  std::array<int, 2> life{};
  REQUIRE(pipe(life.data()) == 0);
  const pid_t child = fork();
  if (child == 0) {
    char byte = 0;
    close(life[1]);
    _exit(static_cast<int>(read(life[0], &byte, 1)));
  }
  server.bootstrap.reset();
  next(client, Kind::Lost);
  for (const int end : life) close(end);
  CHECK(waitpid(child, nullptr, 0) == child);
}

}  // namespace
}  // namespace weft::test
