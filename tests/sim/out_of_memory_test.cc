// Each allocation that traffic needs fails in turn.
#include <algorithm>
#include <catch2/catch.hpp>
#include <cstring>
#include <new>
#include <vector>

#include "sim/connection.h"
#include "sim/stream.h"

namespace weft::sim {
namespace {

// Both ends of some messages, large and small, of which every second has its receive posted first.
class Exchange {
 public:
  explicit Exchange(Connection& connection) : connection_(connection) {
    for (size_t i = 0; i < source_.size(); ++i) source_[i] = static_cast<std::byte>(i % 251 + 1);
    REQUIRE(connection.receiver->registerMemory({target_.data(), target_.size()}, registration_) == Status::Ok);
    ends_.reserve(2 * kMessages);
  }

  void post() {
    for (size_t message = 0; message < kMessages; ++message) {
      for (const bool sends : {message % 2 == 0, message % 2 != 0}) {
        if (!postOne(message, sends)) return;
        connection_.world.runFor(20us);
      }
    }
  }

  // Whether each request has ended, with the right bytes or with an error.
  bool finish() {
    const auto isOpen = [](const End& end) { return end.request != nullptr; };
    for (int round = 0; round < 3000 && std::any_of(ends_.begin(), ends_.end(), isOpen); ++round) {
      for (End& end : ends_) test(end);
      connection_.world.runFor(round < 100 ? 100us : 10ms);
    }
    return std::none_of(ends_.begin(), ends_.end(), isOpen);
  }

  [[nodiscard]] bool failed() const { return failed_; }

 private:
  static constexpr size_t kMessages = 6;
  static constexpr size_t kRoom = size_t{96} * 1024;

  struct End {
    size_t message;
    bool sends;
    Request* request;
  };

  static size_t bytesOf(size_t message) { return message % 3 == 0 ? 100 : kRoom; }
  [[nodiscard]] Host& hostOf(bool sends) const { return sends ? connection_.sendingHost : connection_.receivingHost; }

  // The ABI turns an exception from a post into an error.
  bool postOne(size_t message, bool sends) try {
    const ReceiveBuffer target{&target_[message * kRoom], kRoom, 0, registration_};
    Request* request = nullptr;
    const Status status = hostOf(sends).call([&] {
      return sends ? connection_.sender->send({&source_[message * kRoom], bytesOf(message)}, request)
                   : connection_.receiver->receive({&target, 1}, request);
    });
    failed_ = status != Status::Ok;
    if (!failed_) ends_.push_back({message, sends, request});
    return !failed_;
  } catch (const std::bad_alloc&) {
    failed_ = true;
    return false;
  }

  void test(End& end) {
    if (end.request == nullptr) return;
    bool done = false;
    const Status status = hostOf(end.sends).call([&] { return end.request->test(done, nullptr); });
    failed_ = failed_ || status != Status::Ok;
    if (done || status != Status::Ok) end.request = nullptr;
    const size_t offset = end.message * kRoom;
    if (done && !end.sends) CHECK(std::memcmp(&source_[offset], &target_[offset], bytesOf(end.message)) == 0);
  }

  Connection& connection_;
  std::vector<std::byte> source_ = std::vector<std::byte>(kMessages * kRoom);
  std::vector<std::byte> target_ = std::vector<std::byte>(kMessages * kRoom);
  Registration* registration_ = nullptr;
  std::vector<End> ends_;
  bool failed_ = false;
};

TEST_CASE("a failed allocation fails requests, and leaves none waiting") {
  Scenario scenario = streamOf(0, 0, 2, GENERATE(Protocol::Rdma, Protocol::SendRecv));
  scenario.traits.cheapEndpoints = GENERATE(true, false);
  for (HostPlan& host : scenario.hosts) host.peerTimeout = 0s;  // so that no timeout ends a request that was forgotten
  const bool lasts = GENERATE(false, true);
  size_t failures = 0;
  for (size_t spared = 0;; ++spared) {
    CAPTURE(scenario.hosts[0].protocol, scenario.traits.cheapEndpoints, lasts, spared);
    Cluster cluster(scenario);
    Connection connection(cluster, 0, 1);
    REQUIRE(connection.establish());
    Exchange exchange(connection);
    Allocations::failFrom = Allocations::byTransport + spared;
    Allocations::failUntil = lasts ? SIZE_MAX : Allocations::failFrom + 1;
    exchange.post();
    const bool ended = exchange.finish();
    Allocations::failUntil = 0;
    REQUIRE(ended);
    const bool reached = Allocations::byTransport > Allocations::failFrom;
    failures += exchange.failed() ? 1U : 0U;
    for (Host& host : cluster.hosts) host.tearDown();
    CHECK_THAT(cluster.world.failure(), Catch::Equals(""));
    if (reached) continue;
    CHECK_FALSE(exchange.failed());
    break;
  }
  CHECK(failures > 10);
}

}  // namespace
}  // namespace weft::sim
