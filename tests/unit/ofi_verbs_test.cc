// What only verbs does. These cases need Soft-RoCE, and tests/verbs/run starts them.
#include <cstdlib>
#include <thread>

#include "base/file.h"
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

}  // namespace
}  // namespace weft::test
