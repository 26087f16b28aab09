// What only efa and cxi do. These cases need the stand-in, and tests/standin/run starts them.
#include <functional>

#include "unit/ofi_support.h"

namespace weft::test {
namespace {

void admitWrites(Pair& pair) {
  REQUIRE(pair.to.port->enableWrites());
  take(pair.to.port->insertAddress(pair.from.port->address()));
}

TEST_CASE("a write from before a fence does not land in the next port at that address", "[.cxi]") {
  Bytes source = pattern(256);
  Bytes target(256);
  Pair pair(Driver::Caller);
  admitWrites(pair);
  const fabric::WriteTarget place = pair.to.expose(target, 0, 0);
  const fabric::Address fenced = pair.to.port->address();
  pair.to.port.reset();
  pair.to.port = take(pair.to.domain->openEndpoint(0, {}));
  admitWrites(pair);
  REQUIRE(std::memcmp(fenced.bytes.data(), pair.to.port->address().bytes.data(), 8) == 0);

  Tally written;
  pair.insist([&] { return pair.from.port->write(pair.route, pair.from.buffer(source), place, written); });
  REQUIRE(pair.pollUntil([&] { return written.total() == 1; }));
  CHECK(written.errors == 1);
  CHECK((target == Bytes(256)));

  // The grant is still good for a writer that knows of the fence.
  const fabric::PeerAddr fresh = take(pair.from.port->insertAddress(pair.to.port->address()));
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
    while (posted < writes && pair.from.port->write(pair.route, local, place, written) == PostResult::Pending) ++posted;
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

}  // namespace
}  // namespace weft::test
