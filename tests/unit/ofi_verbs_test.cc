// What only verbs does. These cases need Soft-RoCE, and tests/verbs/run starts them.
#include <infiniband/verbs.h>

#include <cstdlib>
#include <set>
#include <thread>

#include "base/file.h"
#include "ofi/connections.h"
#include "ofi/verbs_order.h"
#include "unit/ofi_support.h"

namespace weft::test {
namespace {

double megabytesOf(std::string_view field) {
  const std::string status = base::readFile("/proc/self/status");
  return std::atof(&status.at(status.find(field) + field.size())) / 1000;
}

TEST_CASE("an endpoint that has sent and received costs well under 100 MB", "[.verbs][.rxm]") {
  REQUIRE(loopbackProvider()->traits().provider == (onVerbs() ? "verbs" : "verbs;ofi_rxm"));
  const double resident = megabytesOf("VmRSS:");
  Pair pair(Driver::Caller);
  pair.exchange(1000);
  std::swap(pair.from, pair.to);
  pair.peer = take(pair.from.endpoint->insertAddress(pair.to.endpoint->address()));
  pair.exchange(1000);
  const double each = (megabytesOf("VmRSS:") - resident) / 2;
  WARN("each endpoint: " << each << " MB resident, " << megabytesOf("VmPin:") / 2 << " MB locked");
  CHECK(each < (onVerbs() ? 10 : 60));
}

TEST_CASE("either end can close while completions are unread, and each post completes once", "[.verbs]") {
  constexpr size_t kEach = 4;
  Bytes source = pattern(40'000);
  Bytes space(source.size());
  Pair pair(Driver::Caller);
  const fabric::Buffer local = pair.from.buffer(source);
  const fabric::Buffer far = pair.to.buffer(space);
  const fabric::WriteTarget place = pair.to.expose(space, 0, 1);
  for (unsigned round = 0; round < 8; ++round) {
    CountingOp posts;
    for (uint64_t tag = 0; tag < kEach; ++tag) {
      REQUIRE(pair.to.endpoint->receive(far, posts) == PostResult::Pending);
      REQUIRE(pair.to.endpoint->receiveTagged(far, tag, posts) == PostResult::Pending);
      pair.postUntilTaken([&] { return pair.from.endpoint->send(pair.peer, local, posts); });
      pair.postUntilTaken([&] { return pair.from.endpoint->write(pair.peer, local, place, posts); });
    }
    for (uint64_t tag = 0; tag < kEach; ++tag) {
      REQUIRE(pair.from.endpoint->sendTagged(pair.peer, local, tag, posts) == PostResult::Pending);
    }
    if ((round & 1) != 0) pair.to.poll();
    if ((round & 2) != 0) std::this_thread::sleep_for(50ms);
    const bool targetFirst = (round & 4) != 0;
    (targetFirst ? pair.to : pair.from).endpoint.reset();
    if (targetFirst) REQUIRE(pair.pollUntil([&] { return posts.total() == 5 * kEach; }));
    pair.pollFor(20ms);
    for (Side* side : {&pair.from, &pair.to}) {
      side->endpoint = take(side->domain->openEndpoint(0, {}));
      side->pollUntilShort();
    }
    REQUIRE(posts.total() == 5 * kEach);
    pair.peer = take(pair.from.endpoint->insertAddress(pair.to.endpoint->address()));
  }
  pair.exchange(source.size());
}

TEST_CASE("a transfer above the NIC's limit is refused", "[.verbs]") {
  Pair pair(Driver::Caller);
  REQUIRE(pair.from.domain->traits().maxBulkBytes == 8 * kMiB);
  const fabric::Buffer tooLarge{nullptr, 8 * kMiB + 1};
  CountingOp posts;
  CHECK(pair.from.endpoint->write(pair.peer, tooLarge, {}, posts) == PostResult::Failed);
  CHECK(pair.from.endpoint->sendTagged(pair.peer, tooLarge, 0, posts) == PostResult::Failed);
}

TEST_CASE("a tagged message fails if it is too long or unexpected, and its connection comes back", "[.verbs]") {
  Bytes source = pattern(1000);
  Bytes space(source.size());
  Pair pair(Driver::Caller);
  const fabric::Buffer local = pair.from.buffer(source);
  const fabric::Buffer far = pair.to.buffer(space);
  CountingOp sent;
  CountingOp received;
  const auto send = [&](uint64_t tag) {
    const size_t before = sent.total();
    pair.postUntilTaken([&] { return pair.from.endpoint->sendTagged(pair.peer, local, tag, sent); });
    REQUIRE(pair.pollUntil([&] { return sent.total() > before; }));
  };
  REQUIRE(pair.to.endpoint->receiveTagged({far.data, 999, far.region}, 1, received) == PostResult::Pending);
  REQUIRE(pair.to.endpoint->receiveTagged(far, 2, received) == PostResult::Pending);
  send(1);
  send(3);
  CHECK((sent.errors == 2 && received.errors == 1 && space == Bytes(space.size())));
  send(2);
  CHECK((sent.successes == 1 && pair.pollUntil([&] { return received.successes == 1; }) && space == source));
}

TEST_CASE("more tagged messages than a connection holds all arrive", "[.verbs]") {
  constexpr uint64_t kMessages = 600;
  Bytes source = pattern(kMessages);
  Bytes space(kMessages);
  Pair pair(Driver::Caller);
  const fabric::Buffer local = pair.from.buffer(source);
  const fabric::Buffer far = pair.to.buffer(space);
  CountingOp posts;
  for (uint64_t tag = 0; tag < kMessages; ++tag) {
    REQUIRE(pair.to.endpoint->receiveTagged({far.data + tag, 1, far.region}, tag, posts) == PostResult::Pending);
  }
  for (uint64_t tag = 0; tag < kMessages; ++tag) {
    const auto post = [&] {
      return pair.from.endpoint->sendTagged(pair.peer, {local.data + tag, 1, local.region}, tag, posts);
    };
    // Once they are connected the target does not poll, so that it meets them all at once.
    if (tag == 0) {
      pair.postUntilTaken(post);
    } else {
      REQUIRE(eventually([&] { return pair.from.poll(), post() == PostResult::Pending; }));
    }
  }
  CHECK(pair.pollUntil([&] { return posts.successes == 2 * kMessages; }));
  CHECK((space == source));
}

ofi::ProviderInfo queryVerbs(const base::Environment& environment = {},
                             ofi::BulkCaps bulkCaps = ofi::BulkCaps::Writes) {
  ofi::Hints hints{"verbs", {"=lo", "", {}}, bulkCaps};
  hints.ib = ofi::IbSettings::read(environment);
  return ofi::queryProvider(*take(ofi::Library::load()), ofi::rankProviders("verbs").front(), hints,
                            take(topo::readInterfaces()))
      .value();
}

// Soft-RoCE promises no order, so a yes can only be imitated. The queue pair is real.
TEST_CASE("LL128 is on only if the NIC promises the order of all that Weft lets it write", "[.verbs]") {
  const auto allows = [](const ofi::OrderQuery& query, ofi::BulkCaps bulkCaps) {
    ofi::ProviderInfo info = queryVerbs({}, bulkCaps);
    const Result<void> probed = ofi::probeVerbsOrder(info, query);
    if (!probed) CHECK(probed.error().message == "lo does not promise to write in order");
    CHECK(info.traits.landsInOrder128 == probed.has_value());
    return info.traits.landsInOrder128 && info.traits.landsWholeWords;
  };
  const auto onceReady = [](ibv_qp* queuePair, int, uint32_t flags) {
    return queuePair->state == IBV_QPS_RTS && flags == 0 ? 1 : 0;
  };
  const auto only128Bytes = [](ibv_qp*, int, uint32_t flags) { return flags == 1 ? 2 : 0; };
  const auto onlyWrites = [](ibv_qp*, int opcode, uint32_t) { return opcode == IBV_WR_RDMA_WRITE ? 1 : 0; };
  CHECK_FALSE(allows(ofi::findOrderQuery(), ofi::BulkCaps::Writes));
  const size_t descriptors = openDescriptors();
  CHECK(allows(onceReady, ofi::BulkCaps::Tags));
  CHECK(allows(only128Bytes, ofi::BulkCaps::Writes));
  CHECK(allows(onlyWrites, ofi::BulkCaps::Writes));
  CHECK_FALSE(allows(onlyWrites, ofi::BulkCaps::Tags));
  CHECK(openDescriptors() == descriptors);

  const auto asOnArm = [](ibv_qp*, int, uint32_t flags) { return flags == 3 ? 3 : 0; };
  ofi::ProviderInfo info = queryVerbs();
  CHECK_FALSE(ofi::probeVerbsOrder(info, asOnArm));
  CHECK((info.traits.landsWholeWords && !info.traits.landsInOrder128));
}

struct QuietObserver final : ofi::ConnectionObserver {
  int prepareForBulk() override { return 0; }
  void onClosed(const ofi::Connection& /*connection*/) override {}
};

TEST_CASE("large posts take turns on several queue pairs, and small ones make no further one", "[.verbs]") {
  const auto [setting, expected] = GENERATE(table<std::string, size_t>({{"", 4}, {"1", 1}, {"3", 3}}));
  const ofi::ProviderInfo info = queryVerbs({{"NCCL_IB_QPS_PER_CONNECTION", setting}});
  const auto cq = take(ofi::CompletionQueue::open(info, info.nics.front(), ofi::WaitObject::None));
  QuietObserver observer;
  ofi::Connections connections(*cq, info, info.nics.front(), observer);
  REQUIRE(connections.listen({}));
  const fabric::PeerAddr self = take(connections.insertAddress(connections.address()));
  const auto usedBy = [&](size_t posts, size_t bytes) {
    connections.progress();
    std::set<ofi::Connection*> used;
    while (posts-- > 0) used.insert(connections.bulkConnectionInTurn(self, bytes).value_or(nullptr));
    used.erase(nullptr);
    return used;
  };
  const size_t wanted = expected;
  REQUIRE(eventually([&] { return usedBy(8, 4096).size() == 1; }));
  CHECK_FALSE(eventually([&] { return usedBy(8, 4096).size() != 1; }, 100ms));
  REQUIRE(eventually([&] { return usedBy(wanted, kMiB).size() == wanted; }));
  CHECK_FALSE(eventually([&] { return usedBy(8, kMiB).size() != wanted; }, 100ms));
  connections.close(**usedBy(8, kMiB).rbegin());
  CHECK(usedBy(8, kMiB).size() == wanted - 1);
  CHECK(eventually([&] { return usedBy(8, kMiB).size() == wanted; }));
  connections.closeAll();
}

// tests/verbs/run turns adaptive routing on.
TEST_CASE("a write in two parts completes once, and its immediate data never comes without its bytes", "[.verbs]") {
  constexpr size_t kBytes = size_t{3} * 4096;  // three packets
  constexpr uint32_t kWrites = 100;            // more parts than a queue pair holds
  const auto packets = [] {
    return std::stoul(base::readFile("/sys/class/infiniband/lo/ports/1/hw_counters/sent_pkts"));
  };
  Bytes source = pattern(kBytes);
  Bytes space(kBytes * kWrites);
  Pair pair(Driver::Caller);
  const fabric::Buffer local = pair.from.buffer(source);
  const fabric::WriteTarget start = pair.to.expose(space, 0, 0);
  CountingOp writes;
  const auto write = [&](uint32_t number, uint64_t key) {
    return pair.from.endpoint->write(pair.peer, local, {start.address + number * kBytes, key, number}, writes);
  };
  pair.postUntilTaken([&] { return write(0, start.key); });
  const size_t before = packets();
  uint32_t posted = 1;
  while (posted < kWrites && write(posted, start.key) == PostResult::Pending) ++posted;
  CHECK(posted < kWrites);
  for (; posted < kWrites; ++posted) pair.postUntilTaken([&] { return write(posted, start.key); });
  REQUIRE(pair.pollUntil([&] { return writes.total() >= kWrites && pair.to.immediates.size() >= kWrites; }));
  for (const uint32_t number : pair.to.immediates)
    CHECK(std::memcmp(&space.at(number * kBytes), source.data(), kBytes) == 0);
  // Each part is acknowledged. In one part, a write and its acknowledgement would be four packets.
  CHECK(eventually([&] { return packets() - before >= size_t{6} * (kWrites - 1); }));

  pair.postUntilTaken([&] { return write(0, start.key ^ 1); });
  REQUIRE(pair.pollUntil([&] { return writes.errors > 0; }));
  pair.pollFor(50ms);
  CHECK((writes.successes == kWrites && writes.errors == 1));
  CHECK(pair.to.immediates.size() == kWrites);
}

}  // namespace
}  // namespace weft::test
