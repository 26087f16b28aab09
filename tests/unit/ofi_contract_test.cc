// The contract of fabric.h, both directly and behind a worker. tests/verbs/run also starts the cases tagged
// [endpoints].
#include "base/crc32c.h"
#include "unit/ofi_support.h"

namespace weft::test {
namespace {

TEST_CASE("messages of every size arrive whole, with their length", "[threads][endpoints]") {
  Pair pair(EITHER_DRIVER);
  for (const size_t size : {1U, 64U, 128U, 129U, 4096U, 65664U}) pair.exchange(size);
}

TEST_CASE("a short send finishes at once", "[threads][endpoints]") {
  Pair pair(Driver::Caller);
  Bytes message = pattern(8);
  CountingOp sent;
  CHECK(pair.postUntilTaken([&] {
    return pair.from.endpoint->send(pair.peer, {message.data(), 8}, sent);
  }) == PostResult::Finished);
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
  CHECK_FALSE(pair.from.endpoint->insertAddress(Side(Driver::Caller).endpoint->address()));
}

TEST_CASE("a write is in place when it completes, and brings its immediate", "[threads][endpoints]") {
  Bytes source = pattern(3 * kMiB);
  Bytes target(source.size() + 256);
  Pair pair(EITHER_DRIVER);
  CountingOp written;
  const fabric::WriteTarget place = pair.to.expose(target, 128, 0xfeedbeef);
  const fabric::Buffer local = pair.from.buffer(source);
  pair.postUntilTaken([&] { return pair.from.endpoint->write(pair.peer, local, place, written); });
  REQUIRE(pair.pollUntil([&] { return written.total() == 1; }));
  REQUIRE(written.successes == 1);

  const bool notifies = pair.to.domain->traits().hasImmediateData;
  CHECK(pair.pollUntil([&] { return pair.to.immediates == std::vector<uint32_t>(notifies ? 1 : 0, 0xfeedbeef); }));
  CHECK(pair.from.immediates.empty());
  pair.to.endpoint.reset();
  CHECK(std::equal(source.begin(), source.end(), target.begin() + 128));
  CHECK(std::count(target.begin(), target.end(), std::byte{0}) == 256);
}

TEST_CASE("one operation can stand for many posts", "[threads][endpoints]") {
  constexpr size_t kWrites = 5000;
  Bytes source = pattern(256);
  Bytes target(256);
  Pair pair(EITHER_DRIVER);
  CountingOp written;
  const fabric::WriteTarget place = pair.to.expose(target, 0, 7);
  const fabric::Buffer local = pair.from.buffer(source);
  for (size_t i = 0; i < kWrites; ++i)
    pair.postUntilTaken([&] { return pair.from.endpoint->write(pair.peer, local, place, written); });
  const size_t immediates = pair.to.domain->traits().hasImmediateData ? kWrites : 0;
  CHECK(pair.pollUntil([&] { return written.successes == kWrites && pair.to.immediates.size() == immediates; }));
}

TEST_CASE("tagged messages meet the receive with their tag", "[threads][endpoints]") {
  constexpr uint64_t kHighTag = (uint64_t{1} << 48) - 1;
  Bytes small = pattern(10);
  Bytes large = pattern(2 * kMiB);
  Bytes smallSpace(100);
  Bytes largeSpace(large.size());
  Pair pair(EITHER_DRIVER);
  CountingOp sent;
  CountingOp smallReceived;
  CountingOp largeReceived;
  REQUIRE(pair.to.endpoint->receiveTagged(pair.to.buffer(smallSpace), 1, smallReceived) == PostResult::Pending);
  REQUIRE(pair.to.endpoint->receiveTagged(pair.to.buffer(largeSpace), kHighTag, largeReceived) == PostResult::Pending);
  const fabric::Buffer largeSource = pair.from.buffer(large);
  const fabric::Buffer smallSource = pair.from.buffer(small);
  pair.postUntilTaken([&] { return pair.from.endpoint->sendTagged(pair.peer, largeSource, kHighTag, sent); });
  pair.postUntilTaken([&] { return pair.from.endpoint->sendTagged(pair.peer, smallSource, 1, sent); });
  REQUIRE(pair.pollUntil([&] { return sent.successes + smallReceived.successes + largeReceived.successes == 4; }));
  CHECK(smallReceived.value == small.size());
  CHECK(largeReceived.value == large.size());
  CHECK((largeSpace == large));
}

TEST_CASE("on sockets, writes and tagged messages bring their checksum", "[threads]") {
  constexpr uint32_t kSeed = 0xfeedbeef;
  constexpr uint64_t kTag = uint64_t{0xabcd} << 32 | kSeed;
  Pair pair(EITHER_DRIVER);
  const fabric::Traits& traits = pair.to.domain->traits();
  REQUIRE(traits.needsChecksums == traits.cpuCopies);
  if (!traits.needsChecksums) return;
  Bytes source = pattern(kMiB);
  Bytes target(kMiB);
  const fabric::Buffer whole = pair.from.buffer(source);
  const fabric::Buffer space = pair.to.buffer(target);
  const fabric::WriteTarget place = pair.to.expose(target, 0, kSeed);

  // Providers have other protocols for other sizes.
  for (const size_t size : {1U, 100U, 5000U, 20000U, 200000U, 1U << 20}) {
    CAPTURE(size);
    const fabric::Buffer local{whole.data, size, whole.region};
    const uint32_t expected = base::crc32c({local.data, size}, kSeed);
    CountingOp sent;
    CountingOp received;
    REQUIRE(pair.to.endpoint->receiveTagged(space, kTag, received) == PostResult::Pending);
    pair.postUntilTaken([&] { return pair.from.endpoint->sendTagged(pair.peer, local, kTag, sent); });
    REQUIRE(pair.pollUntil([&] { return sent.successes + received.successes == 2; }));
    CHECK(received.value == size);
    CHECK(received.checksum == expected);
    CHECK(pair.to.immediates.empty());

    if (!traits.hasImmediateData) continue;
    pair.postUntilTaken([&] { return pair.from.endpoint->write(pair.peer, local, place, sent); });
    REQUIRE(pair.pollUntil([&] { return sent.successes == 2 && !pair.to.immediates.empty(); }));
    CHECK(std::exchange(pair.to.immediates, {}) == std::vector{kSeed});
    CHECK(pair.to.lastWriteChecksum == expected);
  }
}

TEST_CASE("destroying an endpoint fails each of its posts once, and no other endpoint's", "[threads][endpoints]") {
  Bytes space(64);
  Pair pair(EITHER_DRIVER);
  auto doomed = take(pair.to.domain->openEndpoint(0, {}));
  const fabric::Buffer buffer = pair.to.buffer(space);
  CountingOp cancelled;
  for (uint64_t i = 0; i < 150; ++i) {
    REQUIRE(doomed->receive(buffer, cancelled) == PostResult::Pending);
    REQUIRE(doomed->receiveTagged(buffer, i, cancelled) == PostResult::Pending);
    if (i == 100) pair.pollFor(5ms);  // a worker has now posted some, and still holds others
  }
  doomed.reset();
  pair.to.pollUntilShort();
  CHECK(cancelled.errors == 300);
  pair.exchange(500);
  CHECK(cancelled.total() == 300);
}

TEST_CASE("nothing lands after the target's endpoint is destroyed", "[threads][endpoints]") {
  Bytes source = pattern((onVerbs() ? 8 : 32) * kMiB);
  Bytes target(source.size());
  Pair pair(EITHER_DRIVER);
  pair.exchange(1);
  CountingOp written;
  const fabric::WriteTarget place = pair.to.expose(target, 0, 1);
  const fabric::Buffer local = pair.from.buffer(source);
  pair.postUntilTaken([&] { return pair.from.endpoint->write(pair.peer, local, place, written); });
  pair.to.poll();
  pair.to.endpoint.reset();

  std::memset(target.data(), 0, target.size());
  CHECK(pair.pollUntil([&] { return written.total() == 1; }));
  pair.pollFor(20ms);
  CHECK(std::memcmp(target.data(), target.data() + 1, target.size() - 1) == 0);
  CHECK(written.total() == 1);
}

TEST_CASE("a destroyed endpoint completes writes that could not even start", "[threads]") {
  Bytes bytes = pattern(1000);
  Pair pair(Driver::Worker);
  pair.to.endpoint.reset();
  CountingOp written;
  size_t accepted = 0;
  const fabric::Buffer local = pair.from.buffer(bytes);
  while (pair.from.endpoint->write(pair.peer, local, {}, written) == PostResult::Pending && accepted < 100'000)
    ++accepted;
  CHECK(accepted < 100'000);
  pair.from.endpoint.reset();
  pair.from.pollUntilShort();
  CHECK(written.errors == accepted);
}

TEST_CASE("a new endpoint avoids retired addresses", "[threads][endpoints]") {
  Side side(EITHER_DRIVER);
  std::vector<fabric::Address> retired;
  for (int round = 0; round < 7; ++round) {
    retired.push_back(side.endpoint->address());
    side.endpoint.reset();
    side.endpoint = take(side.domain->openEndpoint(0, retired));
    CHECK(std::count(retired.begin(), retired.end(), side.endpoint->address()) == 0);
  }
}

TEST_CASE("addresses off the wire are checked", "[threads][endpoints]") {
  Pair pair(EITHER_DRIVER);
  const fabric::Address good = pair.to.endpoint->address();
  fabric::Address bad = good;
  SECTION("too short") { bad.size = 3; }
  SECTION("longer than its storage") { bad.size = 255; }
  SECTION("of no family") { bad.bytes.fill(std::byte{0xee}); }
  SECTION("without a port") { bad.bytes[2] = bad.bytes[3] = std::byte{0}; }
  const auto peer = pair.from.endpoint->insertAddress(bad);
  REQUIRE_FALSE(peer);
  CHECK(peer.error().status == Status::RemoteError);
}

TEST_CASE("a peer address added twice takes two removals, and can come back", "[threads][endpoints]") {
  Pair pair(EITHER_DRIVER);
  CHECK(take(pair.from.endpoint->insertAddress(pair.to.endpoint->address())) == pair.peer);
  pair.from.endpoint->removeAddress(pair.peer);
  pair.exchange(200);
  pair.from.endpoint->removeAddress(pair.peer);
  pair.peer = take(pair.from.endpoint->insertAddress(pair.to.endpoint->address()));
  pair.exchange(200);
}

TEST_CASE("100,000 regions can be live, and none on a GPU", "[threads]") {
  Bytes bytes(4096);
  Side side(EITHER_DRIVER);
  for (int i = 0; i < 100'000; ++i) side.expose(bytes, 0, 0);
  CHECK(side.regions.front()->key(0) != side.regions.back()->key(0));
  CHECK_FALSE(side.domain->registerMemory({bytes.data(), 8, MemoryKind::Gpu}, fabric::Access::Local, 0));
}

}  // namespace
}  // namespace weft::test
