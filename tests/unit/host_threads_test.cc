// The worker and the background thread against stand-ins. ofi_contract_test.cc runs the worker on a real provider.
#include <sys/eventfd.h>

#include <atomic>
#include <csignal>
#include <deque>
#include <thread>

#include "base/crc32c.h"
#include "base/poll_tracker.h"
#include "base/poller_turns.h"
#include "host/background_thread.h"
#include "host/worker_domain.h"
#include "unit/system_support.h"

namespace weft::test {
namespace {

using fabric::PostResult;
using namespace std::chrono_literals;

// Peer n answers every write with answers[n], and completes it at the next poll with its immediate as the value.
class ScriptedDomain final : public fabric::Domain {
 public:
  std::array<std::atomic<PostResult>, 3> answers{};
  std::atomic<size_t> polls{0};
  std::atomic<size_t> attempts{0};
  std::atomic<std::thread::id> poller;  // the latest

  std::atomic<uint32_t> immediateToLand{0};  // the next poll takes long to report this
  std::atomic<uint32_t> checksumToLand{0};
  std::atomic<bool> holdsPolls{false};
  std::atomic<bool> isInAHeldPoll{false};
  std::atomic<size_t> openRegions{0};

  [[nodiscard]] const fabric::Traits& traits() const override { return traits_; }
  [[nodiscard]] std::span<const fabric::Nic> nics() const override { return {}; }
  [[nodiscard]] int wakeDescriptor() const override { return silent_.get(); }
  Result<std::unique_ptr<fabric::Endpoint>> openEndpoint(size_t, std::span<const fabric::Address>) override {
    return std::make_unique<Endpoint>(*this);
  }
  Result<std::unique_ptr<fabric::Region>> registerMemory(const Memory&, fabric::Access, uint64_t) override {
    return std::make_unique<Region>(*this);
  }
  size_t poll(std::span<fabric::Completion> completions) override {
    ++polls;
    poller = std::this_thread::get_id();
    if (holdsPolls) {
      isInAHeldPoll = true;
      eventually([&] { return !holdsPolls; });
      isInAHeldPoll = false;
    }
    if (const uint32_t immediate = immediateToLand.exchange(0); immediate != 0) {
      std::this_thread::sleep_for(50ms);
      queued_.push_back({.value = immediate, .checksum = checksumToLand});
    }
    size_t count = 0;
    for (; count < completions.size() && !queued_.empty(); queued_.pop_front()) completions[count++] = queued_.front();
    return count;
  }

 private:
  struct Region final : fabric::Region {
    explicit Region(ScriptedDomain& owner) : domain(owner) { ++domain.openRegions; }
    ~Region() override { --domain.openRegions; }
    [[nodiscard]] uint64_t key(size_t) const override { return 5; }

    ScriptedDomain& domain;
  };

  struct Endpoint final : fabric::Endpoint {
    using Buffer = fabric::Buffer;
    using Operation = fabric::Operation;

    explicit Endpoint(ScriptedDomain& owner) : domain(owner) {}
    [[nodiscard]] const fabric::Address& address() const override { return name; }
    Result<fabric::PeerAddr> insertAddress(const fabric::Address& remote) override { return remote.size; }
    void removeAddress(fabric::PeerAddr) override {}
    PostResult send(fabric::PeerAddr, const Buffer&, Operation&) override { return PostResult::Failed; }
    PostResult receive(const Buffer&, Operation&) override { return PostResult::Failed; }
    PostResult sendTagged(fabric::PeerAddr, const Buffer&, uint64_t, Operation&) override { return PostResult::Failed; }
    PostResult receiveTagged(const Buffer&, uint64_t, Operation&) override { return PostResult::Failed; }
    PostResult write(fabric::PeerAddr to, const Buffer&, const fabric::WriteTarget& target,
                     Operation& operation) override {
      ++domain.attempts;
      const PostResult answer = domain.answers.at(to);
      if (answer == PostResult::Pending) domain.queued_.push_back({&operation, target.immediate, 0});
      return answer;
    }

    ScriptedDomain& domain;
    fabric::Address name;
  };

  fabric::Traits traits_;
  std::deque<fabric::Completion> queued_;
  host::Descriptor silent_ = host::Descriptor::open([] { return eventfd(0, 0); });
};

struct WorkerRig : fabric::Operation {
  WorkerRig() {
    auto owned = std::make_unique<ScriptedDomain>();
    script = owned.get();
    domain = take(host::makeWorkerDomain(std::move(owned), share));
    endpoint = take(domain->openEndpoint(0, {}));
  }

  void complete(const fabric::Completion& completion) override {
    if (completion.error != 0) {
      ++errors;
    } else {
      values.push_back(completion.value);
    }
  }
  size_t drain() {
    std::array<fabric::Completion, 32> batch;
    for (size_t count = batch.size(); count == batch.size();) {
      count = domain->poll(batch);
      for (size_t i = 0; i < count; ++i) batch[i].operation->complete(batch[i]);
    }
    return values.size() + errors;
  }
  bool write(fabric::Endpoint& through, fabric::PeerAddr peer, uint32_t value) {
    return through.write(peer, {}, {0, 0, value}, *this) == PostResult::Pending;
  }
  [[nodiscard]] bool fallsAsleep() const {
    return eventually([&] {
      const size_t before = script->polls;
      std::this_thread::sleep_for(50ms);
      return script->polls == before;
    });
  }

  std::shared_ptr<host::CallerShare> share = std::make_shared<host::CallerShare>();
  ScriptedDomain* script;
  std::unique_ptr<host::WorkerDomain> domain;
  std::unique_ptr<fabric::Endpoint> endpoint;
  std::vector<uint32_t> values;
  size_t errors = 0;
};

TEST_CASE_METHOD(WorkerRig, "a busy endpoint keeps its order and holds up no other", "[threads]") {
  const auto other = take(domain->openEndpoint(0, {}));
  script->answers[1] = PostResult::Busy;
  REQUIRE((write(*endpoint, 1, 1) && write(*endpoint, 0, 2) && write(*other, 0, 3)));
  REQUIRE(eventually([&] { return drain() == 1; }));

  const size_t attempts = script->attempts;
  const auto start = std::chrono::steady_clock::now();
  std::this_thread::sleep_for(100ms);
  const size_t retries = script->attempts - attempts;
  CHECK(retries < 20 + static_cast<size_t>((std::chrono::steady_clock::now() - start) / 2ms));

  script->answers[1] = PostResult::Pending;
  REQUIRE(eventually([&] { return drain() == 3; }));
  CHECK(values == std::vector<uint32_t>{3, 1, 2});
}

TEST_CASE_METHOD(WorkerRig, "a worker passes a remote write only if its bytes fit the checksum", "[threads]") {
  struct Locator final : fabric::WriteLocator {
    [[nodiscard]] std::span<const std::byte> locate(uint32_t /*immediate*/) const override { return bytes; }
    bool check(fabric::Completion& write) const override { return base::crc32c(bytes, write.value) == write.checksum; }
    std::vector<std::byte> bytes = std::vector(5000, std::byte{7});
  } locator;
  const bool isRight = GENERATE(true, false);
  script->checksumToLand = base::crc32c(locator.bytes, 7) + (isRight ? 0 : 1);
  domain->checkWrites(&locator);
  script->immediateToLand = 7;
  REQUIRE(write(*endpoint, 1, 0));
  std::optional<bool> isChecked;
  REQUIRE(eventually([&] {
    std::array<fabric::Completion, 1> next;
    if (domain->poll(next) == 1 && next[0].operation == nullptr) isChecked = next[0].isChecked;
    return isChecked.has_value();
  }));
  domain->checkWrites(nullptr);
  CHECK(isChecked == isRight);
}

TEST_CASE_METHOD(WorkerRig, "a region is opened and closed soon, without a wait for a busy worker", "[threads]") {
  std::unique_ptr<fabric::Region> old = take(domain->registerSoon({}, 0));
  REQUIRE(eventually([&] { return take(old->isReady()); }));
  script->holdsPolls = true;
  REQUIRE(write(*endpoint, 0, 0));
  REQUIRE(eventually([&] { return script->isInAHeldPoll.load(); }));

  old.reset();
  const auto first = take(domain->registerSoon({}, 1));
  const auto second = take(domain->registerSoon({}, 2));
  CHECK(!take(first->isReady()));
  CHECK(script->openRegions == 1);
  script->holdsPolls = false;
  REQUIRE(eventually([&] { return take(second->isReady()); }));
  CHECK(first->key(0) == 5);
  CHECK(script->openRegions == 2);
}

TEST_CASE_METHOD(WorkerRig, "catching up yields the immediate that a worker still has in hand", "[threads]") {
  script->immediateToLand = 7;
  script->answers[1] = PostResult::Busy;
  REQUIRE(write(*endpoint, 1, 0));  // keeps the worker polling
  REQUIRE(eventually([&] { return script->immediateToLand == 0; }));

  domain->catchUp();
  std::array<fabric::Completion, 2> batch;
  REQUIRE(domain->poll(batch) == 1);
  CHECK(batch[0].value == 7);
}

TEST_CASE_METHOD(WorkerRig, "a refused post completes with an error", "[threads]") {
  script->answers[1] = PostResult::Failed;
  REQUIRE(write(*endpoint, 1, 0));
  CHECK(eventually([&] { return drain() == 1 && errors == 1; }));
}

TEST_CASE_METHOD(WorkerRig, "the last removal of a peer address cancels what waits for it", "[threads]") {
  script->answers[1] = PostResult::Busy;
  const fabric::PeerAddr peer = take(endpoint->insertAddress({1, {}}));
  REQUIRE(take(endpoint->insertAddress({1, {}})) == peer);
  REQUIRE((write(*endpoint, peer, 1) && write(*endpoint, 0, 2)));
  endpoint->removeAddress(peer);
  CHECK(drain() == 0);
  endpoint->removeAddress(peer);
  CHECK(eventually([&] { return drain() == 2; }));
  CHECK(values == std::vector<uint32_t>{2});
}

TEST_CASE_METHOD(WorkerRig, "a destroyed endpoint's completions are all queued, though the rings were full",
                 "[threads]") {
  uint32_t posted = 0;
  while (eventually([&] { return write(*endpoint, 0, posted); }, 200ms)) ++posted;
  endpoint.reset();
  CHECK(drain() == posted);
  CHECK(std::is_sorted(values.begin(), values.end()));
}

TEST_CASE_METHOD(WorkerRig, "an idle worker sleeps through registrations, and wakes for every post", "[threads]") {
  REQUIRE(fallsAsleep());
  const size_t polls = script->polls;
  take(domain->registerMemory({}, fabric::Access::Local, 1));
  std::this_thread::sleep_for(20ms);
  CHECK(script->polls == polls);

  for (uint32_t i = 0; i < 300; ++i) {  // at moments around the one at which it falls asleep
    std::this_thread::sleep_for(1us * i);
    REQUIRE(write(*endpoint, 0, i));
    REQUIRE(eventually([&] { return drain() == i + 1; }));
  }
}

TEST_CASE_METHOD(WorkerRig, "after stop, polling does the work", "[threads]") {
  domain->stop();
  const auto late = take(domain->openEndpoint(0, {}));
  REQUIRE(write(*late, 0, 1));
  std::this_thread::sleep_for(20ms);
  CHECK(script->attempts == 0);
  CHECK(drain() == 1);
}

// A caller that polls every microsecond, and in each period is busy for one stretch.
struct ShareRig {
  static constexpr size_t kWorkers = 6;
  static constexpr auto kPeriod = host::CallerShare::kPeriod;

  ShareRig() {
    for (size_t worker = 0; worker < kWorkers; ++worker) share.addWorker();
    share.noteWritePosted();
  }

  // Returns how many workers the caller then stands in for.
  size_t after(size_t periods, fabric::Time callerBusy, fabric::Time threadsBusy, bool runsDry = false) {
    for (; periods > 0; --periods) {
      activeUntil = share.noteTraffic();
      share.notePoll(now);
      share.noteWork(threadsBusy);
      if (runsDry) share.noteWriteEnded();
      const fabric::Time end = now + kPeriod;
      for (share.notePoll(now += callerBusy); now < end;) share.notePoll(now += 1us);
      if (runsDry) share.noteWritePosted();
    }
    size_t count = 0;
    while (share.includes(count, activeUntil)) ++count;
    return count;
  }

  host::CallerShare share;
  fabric::Time now{};
  uint64_t activeUntil = 0;
};

TEST_CASE_METHOD(ShareRig, "the caller takes on lanes only while they wait for the link") {
  CHECK(after(10, 100us, 5ms) == 0);          // the threads are the limit
  CHECK(after(10, 100us, 500us, true) == 0);  // each message waits for the last
  CHECK_FALSE(share.linkIsTheLimit());
  CHECK(after(10, 100us, 900us) == kWorkers);
  CHECK(share.linkIsTheLimit());
  CHECK(after(2, 990us, 0us) == kWorkers - 2);
  CHECK(after(5, 800us, 300us) == kWorkers - 2);
  SECTION("a burst gets all threads at once") { CHECK(after(1, 900us, 4ms) == 0); }
  SECTION("so do lanes whose caller was away") { CHECK(after(1, 5ms, 0us) == 0); }
  SECTION("and lanes without traffic") {
    while (share.isActive()) share.notePoll(now += 1us);
    CHECK_FALSE(share.includes(0, activeUntil));
  }
  CHECK_FALSE(share.linkIsTheLimit());
}

TEST_CASE_METHOD(WorkerRig, "a worker that the caller has stood in for takes over again", "[threads]") {
  const auto other = take(domain->openEndpoint(0, {}));
  script->answers[1] = PostResult::Busy;
  REQUIRE(write(*other, 1, 0));  // pending all the time, as on a slow link
  uint32_t sent = 0;
  for (int round = 0; round < 5; ++round) {
    REQUIRE(eventually([&] {
      script->poller = std::thread::id();
      for (int poll = 0; poll < 20'000 && script->poller != std::this_thread::get_id(); ++poll) {
        if (drain() == sent && poll % 500 == 0 && write(*endpoint, 0, sent)) ++sent;
      }
      return script->poller == std::this_thread::get_id();
    }));
    std::this_thread::sleep_for(5ms);
    drain();
    const size_t attempts = script->attempts;
    CHECK(eventually([&] { return script->attempts > attempts; }));
  }
  CHECK(eventually([&] { return drain() == sent; }));
  CHECK(std::ranges::is_sorted(values));
}

TEST_CASE("a thread leaves the polling to another only while that one goes on") {
  base::FairLock mutex;
  base::PollerTurns turns;
  base::PollerTurns::Watch watch;
  turns.notePost();
  CHECK_FALSE(turns.anotherPolls(watch, mutex));

  CHECK(eventually([&] {
    const std::scoped_lock inALongCall(mutex);
    std::thread([&] { turns.notePost(); }).join();
    turns.notePoll();  // by the thread that had been waiting for the lock
    return turns.anotherPolls(watch, mutex);
  }));
  std::this_thread::sleep_for(20us);
  CHECK_FALSE(turns.anotherPolls(watch, mutex));
}

TEST_CASE("callers get help unless they poll often, or are in the middle of a long call") {
  base::FairLock mutex;
  base::PollTracker pollTracker;
  const auto pollingAfter = [&](int polls) {
    for (int poll = 0; poll < polls; ++poll) pollTracker.notePoll();
    return pollTracker.callersArePolling(mutex);
  };
  CHECK(pollingAfter(100));
  CHECK_FALSE(pollingAfter(0));
  CHECK_FALSE(pollingAfter(1));

  const std::scoped_lock lock(mutex);
  CHECK(pollingAfter(1));
  CHECK(pollingAfter(0));
  for (int asked = 0; asked < 3; ++asked) pollingAfter(0);
  CHECK_FALSE(pollingAfter(0));  // a stream of registrations, say
  CHECK(pollingAfter(1));
}

struct CountingTransport final : Progressable {
  Activity progressInBackground() override {
    sigset_t mask;
    pthread_sigmask(SIG_SETMASK, nullptr, &mask);
    takesSignals = sigismember(&mask, SIGTERM) == 0;
    ++calls;
    if (throws) throw std::runtime_error("out of luck");
    return answer;
  }

  std::atomic<Activity> answer{Activity::Idle};
  std::atomic<bool> throws{false};
  std::atomic<bool> takesSignals{true};
  std::atomic<size_t> calls{0};
};

TEST_CASE("the background thread serves every transport, whatever the others do", "[threads]") {
  const CapturedWarnings warnings;
  CountingTransport broken;
  CountingTransport sound;
  broken.throws = true;
  sound.answer = GENERATE(Activity::Idle, Activity::Moved, Activity::CallersArePolling);
  host::BackgroundThread background;
  REQUIRE(background.add(broken));
  REQUIRE(background.add(sound));
  CHECK(eventually([&] { return sound.calls > 10; }));
  background.stop();

  CHECK_FALSE(sound.takesSignals);
  CHECK(warnings.containing("out of luck") == 1);
  const size_t calls = sound.calls;
  std::this_thread::sleep_for(20ms);
  CHECK(sound.calls == calls);
}

}  // namespace
}  // namespace weft::test
