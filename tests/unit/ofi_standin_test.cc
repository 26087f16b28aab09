// What only efa and cxi do. tests/efa/run and tests/standin/run start these cases.
#include <functional>

#include "unit/ofi_support.h"

namespace weft::test {
namespace {

void admitWrites(Pair& pair) {
  REQUIRE(pair.to.endpoint->enableWrites());
  take(pair.to.endpoint->insertAddress(pair.from.endpoint->address()));
}

TEST_CASE("a write from before a fence does not land in the next endpoint at that address", "[.cxi]") {
  Bytes source = pattern(256);
  Bytes target(256);
  Pair pair(Driver::Caller);
  admitWrites(pair);
  const fabric::WriteTarget place = pair.to.expose(target, 0, 0);
  const fabric::Address fenced = pair.to.endpoint->address();
  pair.to.endpoint.reset();
  pair.to.endpoint = take(pair.to.domain->openEndpoint(0, {}));
  admitWrites(pair);
  REQUIRE(std::memcmp(fenced.bytes.data(), pair.to.endpoint->address().bytes.data(), 8) == 0);

  CountingOp written;
  pair.postUntilTaken([&] { return pair.from.endpoint->write(pair.peer, pair.from.buffer(source), place, written); });
  REQUIRE(pair.pollUntil([&] { return written.total() == 1; }));
  CHECK(written.errors == 1);
  CHECK((target == Bytes(256)));

  // The grant is still good for a writer that knows of the fence.
  const fabric::PeerAddr fresh = take(pair.from.endpoint->insertAddress(pair.to.endpoint->address()));
  pair.postUntilTaken([&] { return pair.from.endpoint->write(fresh, pair.from.buffer(source), place, written); });
  REQUIRE(pair.pollUntil([&] { return written.successes == 1; }));
  CHECK((target == source));
}

// Writes to a target that does not poll, until they are all done or none has finished for a while.
size_t flood(Pair& pair, Bytes& source, Bytes& target, CountingOp& written, size_t writes) {
  admitWrites(pair);
  const fabric::WriteTarget place = pair.to.expose(target, 0, 7);
  const fabric::Buffer local = pair.from.buffer(source);
  size_t posted = 0;
  auto finishesAnother = [&, seen = size_t{0}]() mutable {
    while (posted < writes && pair.from.endpoint->write(pair.peer, local, place, written) == PostResult::Pending)
      ++posted;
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
  CountingOp written;
  Pair pair(Driver::Caller);
  const size_t posted = flood(pair, source, target, written, kWrites);
  CHECK(posted < kWrites);
  CHECK(pair.pollUntil([&] { return written.successes == posted && pair.to.immediates.size() == posted; }));
}

TEST_CASE("a short poll has handed over every immediate, though the provider's reads stop short", "[.efa]") {
  Bytes source = pattern(8);
  Bytes target(8);
  CountingOp written;
  Pair pair(Driver::Caller);
  pair.exchange(100);  // efa writes only after a handshake, which the target must poll for
  flood(pair, source, target, written, 100);
  REQUIRE(written.successes == 100);
  pair.to.pollUntilShort();
  CHECK(pair.to.immediates.size() == 100);
}

}  // namespace
}  // namespace weft::test
