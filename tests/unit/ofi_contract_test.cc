// The contract of fabric.h, on the provider that FI_PROVIDER leads to, both directly and behind a worker.
#include <poll.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <thread>

#include "base/file.h"
#include "host/worker_domain.h"
#include "ofi/provider.h"
#include "unit/system_support.h"

namespace weft::test {
namespace {

using fabric::Posting;
using Bytes = std::vector<std::byte>;
using namespace std::chrono_literals;

constexpr size_t kMiB = size_t{1} << 20;

enum class Driver : uint8_t { Caller, Worker };

Bytes pattern(size_t size) {
  Bytes bytes(size);
  constexpr size_t kPeriod = 251;
  for (size_t i = 0; i < std::min(size, kPeriod); ++i) bytes[i] = static_cast<std::byte>(i + 1);
  for (size_t done = kPeriod; done < size; done *= 2)
    std::memcpy(&bytes[done], bytes.data(), std::min(done, size - done));
  return bytes;
}

std::unique_ptr<ofi::Provider> loopbackProvider(base::IpAddress::Family family = {}) {
  const char* named = std::getenv("FI_PROVIDER");
  return take(ofi::chooseProvider({named != nullptr ? named : "", {"=lo", "", family}}));
}

std::unique_ptr<fabric::Domain> openLoopback(Driver driver, base::IpAddress::Family family) {
  const auto provider = loopbackProvider(family);
  if (driver == Driver::Caller) return take(provider->openDomain(0, ofi::Waiting::Never));
  return take(host::makeWorkerDomain(take(provider->openDomain(0, ofi::Waiting::OnDescriptor)), 0));
}

struct Tally final : fabric::Operation {
  void complete(const fabric::Completion& completion) override {
    ++(completion.error == 0 ? successes : errors);
    value = completion.value;
  }
  [[nodiscard]] size_t total() const { return successes + errors; }

  size_t successes = 0;
  size_t errors = 0;
  uint32_t value = 0;
};

struct Side {
  explicit Side(Driver driver, base::IpAddress::Family family = {})
      : domain(openLoopback(driver, family)), port(take(domain->openPort(0, {}))) {}

  // Returns whether the poll was short.
  bool poll() {
    std::array<fabric::Completion, 16> batch;
    const size_t count = domain->poll(batch);
    for (const fabric::Completion& completion : std::span(batch).first(count)) {
      if (completion.operation != nullptr) {
        completion.operation->complete(completion);
      } else {
        notices.push_back(completion.value);
      }
    }
    return count < batch.size();
  }
  void pollUntilShort() {
    while (!poll()) continue;
  }

  fabric::Buffer buffer(Bytes& bytes, fabric::Access access = fabric::Access::Local) {
    regions.push_back(take(domain->registerMemory({bytes.data(), bytes.size()}, access, regions.size() + 1)));
    return {bytes.data(), bytes.size(), regions.back().get()};
  }
  fabric::WriteTarget expose(Bytes& bytes, size_t offset, uint32_t notice) {
    const fabric::Buffer whole = buffer(bytes, fabric::Access::RemoteWrite);
    const uint64_t start = domain->traits().virtualAddresses ? reinterpret_cast<uint64_t>(bytes.data()) : 0;
    return {start + offset, whole.region->key(0), notice};
  }
  [[nodiscard]] base::SocketAddress socketAddress() const {
    return base::SocketAddress::read(port->address().bytes.data(), port->address().size).value();
  }

  std::unique_ptr<fabric::Domain> domain;
  std::vector<std::unique_ptr<fabric::Region>> regions;
  std::unique_ptr<fabric::Port> port;
  std::vector<uint32_t> notices;
};

struct Pair {
  explicit Pair(Driver driver, base::IpAddress::Family family = {})
      : from(driver, family), to(driver, family), route(take(from.port->addRoute(to.port->address()))) {}

  template <class Condition>
  bool pollUntil(Condition condition, std::chrono::milliseconds limit = 30s) {
    return eventually([&] { return from.poll(), to.poll(), condition(); }, limit);
  }
  void pollFor(std::chrono::milliseconds time) {
    pollUntil([] { return false; }, time);
  }
  template <class Post>
  Posting insist(Post post) {
    Posting posting = Posting::Busy;
    REQUIRE(pollUntil([&] { return (posting = post()) != Posting::Busy; }));
    REQUIRE(posting != Posting::Failed);
    return posting;
  }

  void exchange(size_t size) {
    Bytes message = pattern(size);
    Bytes space(size + 8);
    Tally sent;
    Tally received;
    const fabric::Buffer source = from.buffer(message);
    REQUIRE(to.port->receive(to.buffer(space), received) == Posting::Pending);
    const size_t expected = insist([&] { return from.port->send(route, source, sent); }) == Posting::Pending ? 1 : 0;
    REQUIRE(pollUntil([&] { return received.total() == 1 && sent.total() == expected; }));
    REQUIRE(sent.errors + received.errors == 0);
    REQUIRE(received.value == size);
    REQUIRE(std::equal(message.begin(), message.end(), space.begin()));
  }

  Side from;
  Side to;
  fabric::Route route;
};

#define EITHER_DRIVER GENERATE(Driver::Caller, Driver::Worker)

TEST_CASE("messages of every size arrive whole, with their length", "[threads]") {
  Pair pair(EITHER_DRIVER);
  for (const size_t size : {1U, 64U, 128U, 129U, 4096U, 65664U}) pair.exchange(size);
}

TEST_CASE("a short send finishes at once", "[threads]") {
  Pair pair(Driver::Caller);
  Bytes message = pattern(8);
  Tally sent;
  CHECK(pair.insist([&] { return pair.from.port->send(pair.route, {message.data(), 8}, sent); }) == Posting::Finished);
  pair.pollFor(20ms);
  CHECK(sent.total() == 0);
}

TEST_CASE("IPv6 works, and refuses an IPv4 address", "[threads]") {
  const auto interfaces = take(topo::readInterfaces());
  if (!topo::chooseInterfaces(interfaces, {"=lo", "", base::IpAddress::Family::V6})) {
    WARN("loopback has no IPv6 address here");
    return;
  }
  Pair pair(Driver::Caller, base::IpAddress::Family::V6);
  pair.exchange(1000);
  CHECK_FALSE(pair.from.port->addRoute(Side(Driver::Caller).port->address()));
}

TEST_CASE("a write is in place when it completes, and brings its notice", "[threads]") {
  Bytes source = pattern(3 * kMiB);
  Bytes target(source.size() + 256);
  Pair pair(EITHER_DRIVER);
  Tally written;
  const fabric::WriteTarget place = pair.to.expose(target, 128, 0xfeedbeef);
  const fabric::Buffer local = pair.from.buffer(source);
  pair.insist([&] { return pair.from.port->write(pair.route, local, place, written); });
  REQUIRE(pair.pollUntil([&] { return written.total() == 1; }));
  REQUIRE(written.successes == 1);

  const bool notifies = pair.to.domain->traits().hasNotices;
  CHECK(pair.pollUntil([&] { return pair.to.notices == std::vector<uint32_t>(notifies ? 1 : 0, 0xfeedbeef); }));
  CHECK(pair.from.notices.empty());
  pair.to.port.reset();
  CHECK(std::equal(source.begin(), source.end(), target.begin() + 128));
  CHECK(std::count(target.begin(), target.end(), std::byte{0}) == 256);
}

TEST_CASE("one operation can stand for many posts", "[threads]") {
  constexpr size_t kWrites = 5000;
  Bytes source = pattern(256);
  Bytes target(256);
  Pair pair(EITHER_DRIVER);
  Tally written;
  const fabric::WriteTarget place = pair.to.expose(target, 0, 7);
  const fabric::Buffer local = pair.from.buffer(source);
  for (size_t i = 0; i < kWrites; ++i)
    pair.insist([&] { return pair.from.port->write(pair.route, local, place, written); });
  const size_t notices = pair.to.domain->traits().hasNotices ? kWrites : 0;
  CHECK(pair.pollUntil([&] { return written.successes == kWrites && pair.to.notices.size() == notices; }));
}

TEST_CASE("tagged messages meet the receive with their tag", "[threads]") {
  constexpr uint64_t kHighTag = (uint64_t{1} << 48) - 1;
  Bytes small = pattern(10);
  Bytes large = pattern(2 * kMiB);
  Bytes smallSpace(100);
  Bytes largeSpace(large.size());
  Pair pair(EITHER_DRIVER);
  Tally sent;
  Tally smallReceived;
  Tally largeReceived;
  REQUIRE(pair.to.port->receiveTagged(pair.to.buffer(smallSpace), 1, smallReceived) == Posting::Pending);
  REQUIRE(pair.to.port->receiveTagged(pair.to.buffer(largeSpace), kHighTag, largeReceived) == Posting::Pending);
  const fabric::Buffer largeSource = pair.from.buffer(large);
  const fabric::Buffer smallSource = pair.from.buffer(small);
  pair.insist([&] { return pair.from.port->sendTagged(pair.route, largeSource, kHighTag, sent); });
  pair.insist([&] { return pair.from.port->sendTagged(pair.route, smallSource, 1, sent); });
  REQUIRE(pair.pollUntil([&] { return sent.successes + smallReceived.successes + largeReceived.successes == 4; }));
  CHECK(smallReceived.value == small.size());
  CHECK(largeReceived.value == large.size());
  CHECK((largeSpace == large));
}

TEST_CASE("destroying a port fails each of its posts once, and no other port's", "[threads]") {
  Bytes space(64);
  Pair pair(EITHER_DRIVER);
  auto doomed = take(pair.to.domain->openPort(0, {}));
  const fabric::Buffer buffer = pair.to.buffer(space);
  Tally cancelled;
  for (uint64_t i = 0; i < 150; ++i) {
    REQUIRE(doomed->receive(buffer, cancelled) == Posting::Pending);
    REQUIRE(doomed->receiveTagged(buffer, i, cancelled) == Posting::Pending);
    if (i == 100) pair.pollFor(5ms);  // a worker has now posted some, and still holds others
  }
  doomed.reset();
  pair.to.pollUntilShort();
  CHECK(cancelled.errors == 300);
  pair.exchange(500);
  CHECK(cancelled.total() == 300);
}

TEST_CASE("nothing lands after the target's port is destroyed", "[threads]") {
  Bytes source = pattern(32 * kMiB);
  Bytes target(source.size());
  Pair pair(EITHER_DRIVER);
  pair.exchange(1);
  Tally written;
  const fabric::WriteTarget place = pair.to.expose(target, 0, 1);
  const fabric::Buffer local = pair.from.buffer(source);
  pair.insist([&] { return pair.from.port->write(pair.route, local, place, written); });
  pair.to.poll();
  pair.to.port.reset();

  std::memset(target.data(), 0, target.size());
  CHECK(pair.pollUntil([&] { return written.total() == 1; }));
  pair.pollFor(20ms);
  CHECK(std::memcmp(target.data(), target.data() + 1, target.size() - 1) == 0);
  CHECK(written.total() == 1);
}

TEST_CASE("a destroyed port completes writes that could not even start", "[threads]") {
  Bytes bytes = pattern(1000);
  Pair pair(Driver::Worker);
  pair.to.port.reset();
  Tally written;
  size_t accepted = 0;
  const fabric::Buffer local = pair.from.buffer(bytes);
  while (pair.from.port->write(pair.route, local, {}, written) == Posting::Pending && accepted < 100'000) ++accepted;
  CHECK(accepted < 100'000);
  pair.from.port.reset();
  pair.from.pollUntilShort();
  CHECK(written.errors == accepted);
}

TEST_CASE("a new port avoids retired addresses", "[threads]") {
  Side side(EITHER_DRIVER);
  std::vector<fabric::Address> retired;
  for (int round = 0; round < 7; ++round) {
    retired.push_back(side.port->address());
    side.port.reset();
    side.port = take(side.domain->openPort(0, retired));
    CHECK(std::count(retired.begin(), retired.end(), side.port->address()) == 0);
  }
}

TEST_CASE("addresses off the wire are checked", "[threads]") {
  Pair pair(EITHER_DRIVER);
  const fabric::Address good = pair.to.port->address();
  fabric::Address bad = good;
  SECTION("too short") { bad.size = 3; }
  SECTION("longer than its storage") { bad.size = 255; }
  SECTION("of no family") { bad.bytes.fill(std::byte{0xee}); }
  SECTION("without a port") { bad.bytes[2] = bad.bytes[3] = std::byte{0}; }
  const auto route = pair.from.port->addRoute(bad);
  REQUIRE_FALSE(route);
  CHECK(route.error().status == Status::RemoteError);
}

TEST_CASE("a route added twice takes two removals, and can come back", "[threads]") {
  Pair pair(EITHER_DRIVER);
  CHECK(take(pair.from.port->addRoute(pair.to.port->address())) == pair.route);
  pair.from.port->removeRoute(pair.route);
  pair.exchange(200);
  pair.from.port->removeRoute(pair.route);
  pair.route = take(pair.from.port->addRoute(pair.to.port->address()));
  pair.exchange(200);
}

TEST_CASE("100,000 regions can be live, and none on a GPU", "[threads]") {
  Bytes bytes(4096);
  Side side(EITHER_DRIVER);
  for (int i = 0; i < 100'000; ++i) side.expose(bytes, 0, 0);
  CHECK(side.regions.front()->key(0) != side.regions.back()->key(0));
  CHECK_FALSE(side.domain->registerMemory({bytes.data(), 8, MemoryKind::Gpu}, fabric::Access::Local, 0));
}

// The next three need the stand-in, and tests/standin/run starts them.
void admitWrites(Pair& pair) {
  REQUIRE(pair.to.port->takeWrites());
  take(pair.to.port->addRoute(pair.from.port->address()));
}

TEST_CASE("a write from before a fence does not land in the next port at that address", "[.cxi]") {
  Bytes source = pattern(256);
  Bytes target(256);
  Pair pair(Driver::Caller);
  admitWrites(pair);
  const fabric::WriteTarget place = pair.to.expose(target, 0, 0);
  const fabric::Address fenced = pair.to.port->address();
  pair.to.port.reset();
  pair.to.port = take(pair.to.domain->openPort(0, {}));
  admitWrites(pair);
  REQUIRE(std::memcmp(fenced.bytes.data(), pair.to.port->address().bytes.data(), 8) == 0);

  Tally written;
  pair.insist([&] { return pair.from.port->write(pair.route, pair.from.buffer(source), place, written); });
  REQUIRE(pair.pollUntil([&] { return written.total() == 1; }));
  CHECK(written.errors == 1);
  CHECK((target == Bytes(256)));

  // The grant is still good for a writer that knows of the fence.
  const fabric::Route fresh = take(pair.from.port->addRoute(pair.to.port->address()));
  pair.insist([&] { return pair.from.port->write(fresh, pair.from.buffer(source), place, written); });
  REQUIRE(pair.pollUntil([&] { return written.successes == 1; }));
  CHECK((target == source));
}

// Writes to a target that does not poll, until they are all done or none has finished for a while.
size_t flood(Pair& pair, Bytes& source, Bytes& target, Tally& written, size_t writes) {
  admitWrites(pair);
  const fabric::WriteTarget place = pair.to.expose(target, 0, 7);
  const fabric::Buffer local = pair.from.buffer(source);
  size_t posted = 0;
  auto finishesAnother = [&, seen = size_t{0}]() mutable {
    while (posted < writes && pair.from.port->write(pair.route, local, place, written) == Posting::Pending) ++posted;
    pair.from.poll();
    return std::exchange(seen, written.total()) != written.total();
  };
  while (written.total() < writes && eventually(std::ref(finishesAnother), written.total() < 100 ? 30'000ms : 300ms))
    continue;
  return posted;
}

TEST_CASE("writers wait for a target that does not poll, and do not overrun its queue", "[.efa-direct]") {
  constexpr size_t kWrites = 40'000;
  Bytes source = pattern(8);
  Bytes target(8);
  Tally written;
  Pair pair(Driver::Caller);
  const size_t posted = flood(pair, source, target, written, kWrites);
  CHECK(posted < kWrites);
  CHECK(pair.pollUntil([&] { return written.successes == posted && pair.to.notices.size() == posted; }));
}

TEST_CASE("a short poll has handed over every notice, though the provider's reads stop short", "[.efa]") {
  Bytes source = pattern(8);
  Bytes target(8);
  Tally written;
  Pair pair(Driver::Caller);
  flood(pair, source, target, written, 100);
  REQUIRE(written.successes == 100);
  pair.to.pollUntilShort();
  CHECK(pair.to.notices.size() == 100);
}

double megabytesOf(std::string_view field) {
  const std::string status = base::readFile("/proc/self/status");
  return std::atof(&status.at(status.find(field) + field.size())) / 1000;
}

// tests/verbs/run starts this.
TEST_CASE("an endpoint that has sent and received costs well under 100 MB", "[.verbs]") {
  loopbackProvider();
  const double resident = megabytesOf("VmRSS:");
  Pair pair(Driver::Caller);
  pair.exchange(1000);
  std::swap(pair.from, pair.to);
  pair.route = take(pair.from.port->addRoute(pair.to.port->address()));
  pair.exchange(1000);
  const double each = (megabytesOf("VmRSS:") - resident) / 2;
  WARN("each endpoint: " << each << " MB resident, " << megabytesOf("VmPin:") / 2 << " MB locked");
  CHECK(each < 60);
}

TEST_CASE("a domain that was busy can sleep again, and is woken") {
  const auto provider = loopbackProvider();
  Pair pair(Driver::Caller);
  pair.to.port.reset();
  pair.to.domain = take(provider->openDomain(0, ofi::Waiting::OnDescriptor));
  REQUIRE((pair.to.domain->wakeDescriptor() >= 0) == provider->traits().cheapPorts);
  if (!provider->traits().cheapPorts) return;
  pair.to.port = take(pair.to.domain->openPort(0, {}));
  pair.route = take(pair.from.port->addRoute(pair.to.port->address()));
  pair.exchange(1000);
  REQUIRE(pair.pollUntil([&] { return pair.to.domain->prepareToSleep(); }));

  Bytes message = pattern(8);
  Tally sent;
  REQUIRE(pair.from.port->send(pair.route, {message.data(), 8}, sent) == Posting::Finished);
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
  Tally written;
  REQUIRE(pair.from.port->write(pair.route, local, place, written) == Posting::Pending);
  CHECK(pair.pollUntil([&] { return written.successes == 1; }));
}

TEST_CASE("strays at a port's listener neither block it nor leak") {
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

TEST_CASE("a port can be destroyed while connections to it are half made") {
  Side side(Driver::Caller);
  const size_t descriptors = openDescriptors();
  for (int polls = 0; polls < 3; ++polls) {
    const Client silent(side.socketAddress());
    const Client brief(side.socketAddress(), "x");
    for (int i = 0; i < polls; ++i) side.poll();
    side.port = take(side.domain->openPort(0, {}));
    if (side.domain->traits().cheapPorts) CHECK(openDescriptors() == descriptors + 2);  // only the clients' ends
    silent.say("late");
    side.poll();
    CHECK(eventually([&] { return silent.wasClosed() && brief.wasClosed(); }, 3s));
  }
  CHECK(openDescriptors() <= descriptors);
}

TEST_CASE("running out of descriptors names the limit") {
  Bytes message = pattern(8);
  Pair pair(Driver::Caller);
  const Client waiting(pair.to.socketAddress(), "x");
  const CapturedWarnings warnings;
  Tally sent;
  Result<std::unique_ptr<fabric::Port>> port;
  Posting posting = Posting::Pending;
  {
    const DescriptorsExhausted exhausted;
    port = pair.from.domain->openPort(0, {});
    posting = pair.from.port->send(pair.route, {message.data(), 8}, sent);
    pair.pollFor(30ms);
  }
  REQUIRE_FALSE(port);
  CHECK_THAT(port.error().message, Catch::Contains("RLIMIT_NOFILE"));
  CHECK(posting == Posting::Failed);
  CHECK(warnings.containing("reach a peer") == 1);
  CHECK(warnings.containing("accept") == 1);
  CHECK(warnings.containing("RLIMIT_NOFILE") == 2);
}

}  // namespace
}  // namespace weft::test
