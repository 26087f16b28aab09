// Addresses that were removed are freed. The run scripts of tests/efa, standin and verbs start the hidden cases.
#include <cstdio>
#include <thread>

#include "ofi/address_table.h"
#include "ofi/domain.h"
#include "ofi/efa_release.h"
#include "unit/ofi_support.h"

namespace weft::test {
namespace {

using ofi::AddressTable;

struct TableRig {
  explicit TableRig(AddressTable::Expiry expiry) : table(expiry, 10s) { table.add(address, 7); }

  static AddressTable::Clock::time_point at(std::chrono::seconds time) { return AddressTable::Clock::time_point(time); }
  size_t offeredAt(std::chrono::seconds time, bool frees = true) {
    size_t count = 0;
    table.sweep(at(time), [&](uint64_t number) { return count += number == 7 ? 1 : 0, frees; });
    return count;
  }

  fabric::Address address{1, {std::byte{1}}};
  AddressTable table;
};

TEST_CASE("an address expires a grace period after its last user, unless it is used again") {
  TableRig rig(AddressTable::Expiry::WhenUnused);
  CHECK_FALSE(rig.table.acquire({1, {std::byte{2}}}));
  CHECK(rig.table.acquire(rig.address) == 7U);
  rig.table.release(7, TableRig::at(0s));
  CHECK(rig.offeredAt(20s) == 0);
  rig.table.release(7, TableRig::at(20s));
  CHECK(rig.offeredAt(29s) == 0);
  CHECK(rig.table.acquire(rig.address) == 7U);
  CHECK(rig.offeredAt(40s) == 0);

  rig.table.release(7, TableRig::at(40s));
  CHECK(rig.offeredAt(50s, false) == 1);
  CHECK(rig.offeredAt(51s) == 1);
  CHECK(rig.offeredAt(52s) == 0);
  CHECK_FALSE(rig.table.acquire(rig.address));
}

TEST_CASE("where addresses have state, only one that is gone expires") {
  TableRig rig(AddressTable::Expiry::WhenUnusedAndGone);
  rig.table.release(7, TableRig::at(0s));
  CHECK(rig.offeredAt(100s) == 0);
  CHECK(rig.table.acquire(rig.address) == 7U);
  rig.table.markGone(7);
  rig.table.release(7, TableRig::at(100s));
  CHECK(rig.offeredAt(110s) == 1);
}

constexpr auto kShortGrace = 200ms;

void reopenWithShortGrace(Side& side, const std::string& nic) {
  const std::string provider = side.domain->traits().provider;
  for (const ofi::Candidate& candidate : ofi::rankProviders(provider)) {
    if (candidate.name != provider) continue;
    const ofi::Hints hints{provider, {"=" + nic, "", {}}};
    auto info = ofi::queryProvider(*take(ofi::Library::load()), candidate, hints, take(topo::readInterfaces())).value();
    info.addressGrace = kShortGrace;
    side.endpoint.reset();
    side.domain = take(ofi::openDomain(info, ofi::WaitObject::None));
    side.endpoint = take(side.domain->openEndpoint(0, {}));
  }
}

struct ShortGracePair : Pair {
  explicit ShortGracePair(const std::string& fromNic = "lo", const std::string& toNic = "lo") : Pair(Driver::Caller) {
    reopenWithShortGrace(from, fromNic);
    reopenWithShortGrace(to, toNic);
    peer = take(from.endpoint->insertAddress(to.endpoint->address()));
  }

  // Whether, after the grace period, a new address gets the number that `peer` had.
  bool reusesTheNumber() {
    eventually([&] { return from.poll(), false; }, 2 * kShortGrace);
    others.push_back(take(to.domain->openEndpoint(0, {})));
    const fabric::PeerAddr other = take(from.endpoint->insertAddress(others.back()->address()));
    return static_cast<uint32_t>(other) == static_cast<uint32_t>(peer);
  }

  std::vector<std::unique_ptr<fabric::Endpoint>> others;
};

TEST_CASE_METHOD(ShortGracePair, "a removed address is freed", "[.cxi][.efa-direct][.verbs]") {
  exchange(100);
  CHECK_FALSE(reusesTheNumber());
  from.endpoint->removeAddress(peer);
  CHECK(reusesTheNumber());
  peer = take(from.endpoint->insertAddress(to.endpoint->address()));
  exchange(100);
}

TEST_CASE_METHOD(ShortGracePair, "an address stays while a post to it is pending", "[.efa-direct]") {
  Bytes message = pattern(4096);
  Bytes space(message.size());
  CountingOp posts;
  const fabric::Buffer source = from.buffer(message);
  postUntilTaken([&] { return from.endpoint->send(peer, source, posts); });  // it waits for a receive
  from.endpoint->removeAddress(peer);
  CHECK_FALSE(reusesTheNumber());
  REQUIRE(posts.total() == 0);
  REQUIRE(to.endpoint->receive(to.buffer(space), posts) == PostResult::Pending);
  REQUIRE(pollUntil([&] { return posts.successes == 2; }));
  CHECK(reusesTheNumber());
}

TEST_CASE_METHOD(ShortGracePair, "efa keeps an address until its endpoint is known to be gone", "[.efa-addresses]") {
  exchange(100);
  from.endpoint->removeAddress(peer);
  CHECK_FALSE(reusesTheNumber());
  REQUIRE(take(from.endpoint->insertAddress(to.endpoint->address())) == peer);
  from.endpoint->markGone(peer);
  from.endpoint->removeAddress(peer);
  CHECK(reusesTheNumber());
}

// The emulated NIC gives the number of a closed queue pair to the next.
TEST_CASE_METHOD(ShortGracePair, "a gone address is freed without harm to a later one of its queue pair",
                 "[.efa-addresses]") {
  const fabric::PeerAddr gone = peer;
  const fabric::Address old = to.endpoint->address();
  exchange(100);
  to.endpoint.reset();
  to.endpoint = take(to.domain->openEndpoint(0, {}));
  const fabric::Address& next = to.endpoint->address();
  REQUIRE(std::equal(old.bytes.begin(), old.bytes.begin() + ofi::EfaRelease::kQueuePairBytes, next.bytes.begin()));
  peer = take(from.endpoint->insertAddress(next));
  const auto forget = [&](fabric::PeerAddr address) {
    from.endpoint->markGone(address);
    from.endpoint->removeAddress(address);
  };
  forget(gone);
  CHECK_FALSE(reusesTheNumber());
  exchange(100);

  forget(peer);
  const auto isReused = [&] { return reusesTheNumber(); };
  CHECK((isReused() || isReused()));  // the first may get the older number
}

// Before libfabric 2.3 the later address is then in the same address vector, where removing the gone one would take
// its entry. Closing that endpoint would crash.
TEST_CASE_METHOD(ShortGracePair, "a gone address is freed without harm to a sender that efa has inserted by itself",
                 "[.efa-addresses]") {
  const auto exchangeBackwards = [&] {
    std::swap(from, to);
    const fabric::PeerAddr forwards = std::exchange(peer, take(from.endpoint->insertAddress(to.endpoint->address())));
    exchange(100);
    std::swap(from, to);
    peer = forwards;
  };
  const auto forget = [&](fabric::PeerAddr address) {
    from.endpoint->markGone(address);
    from.endpoint->removeAddress(address);
  };
  exchange(100);
  to.endpoint.reset();
  to.endpoint = take(to.domain->openEndpoint(0, {}));
  exchangeBackwards();
  forget(peer);
  CHECK_FALSE((loadedRelease().insertsAddressesItself() && reusesTheNumber()));
  exchangeBackwards();

  forget(take(from.endpoint->insertAddress(to.endpoint->address())));
  CHECK(reusesTheNumber());
}

size_t queuePairsOn(const std::string& nic, const std::string& state = "") {
  const std::string command = "rdma resource show qp link " + nic + "/1 | grep -c 'type RC state " + state + "'";
  const std::unique_ptr<FILE, int (*)(FILE*)> output(popen(command.c_str(), "r"), pclose);  // NOLINT(cert-env33-c)
  std::array<char, 16> line{};
  REQUIRE(std::fgets(line.data(), line.size(), output.get()) != nullptr);
  return std::stoul(line.data());
}

TEST_CASE_METHOD(ShortGracePair, "probes leave a connection alone, and removal closes both its ends", "[.verbs]") {
  const size_t before = queuePairsOn("lo");
  exchange(100);
  pollFor(6 * kShortGrace);
  CHECK(queuePairsOn("lo", "RTS") == before + 2);
  CHECK(to.immediates.empty());
  exchange(100);
  from.endpoint->removeAddress(peer);
  CHECK(pollUntil([&] { return queuePairsOn("lo") == before; }));
}

// The NICs are the two ends of one cable.
TEST_CASE("the accepted connection of a host that has vanished is closed", "[.vanishing]") {
  ShortGracePair pair("vanishes", "stays");
  pair.exchange(100);
  REQUIRE(queuePairsOn("stays") == 1);
  runShell("tc qdisc add dev vanishes root pfifo limit 0");
  CHECK(eventually([&] { return pair.to.poll(), queuePairsOn("stays") == 0; }));
}

}  // namespace
}  // namespace weft::test
