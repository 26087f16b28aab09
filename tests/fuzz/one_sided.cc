// A rank that connects to a group for one-sided operations, and then sends anything at all.
#include "fuzz/one_sided.h"

#include <deque>

#include "fuzz/target.h"
#include "rma/group.h"
#include "sim/cluster.h"

namespace weft::fuzz {
namespace {

using namespace std::chrono_literals;

constexpr size_t kBodyBytes = 2048;
constexpr size_t kMostSteps = 40;

// Each window is an allocation of its own, and is freed when it has been deregistered. So AddressSanitizer sees a stray
// access by the CPU or the simulated NIC.
struct GuardedWindow {
  std::vector<std::byte> bytes = std::vector<std::byte>(kFuzzedWindowBytes);
  rma::Window* registered = nullptr;
};

// Its GPU is host memory, and it copies at once.
class CheckingEngine final : public fabric::CopyEngines, fabric::CopyEngine, fabric::CopyQueue {
 public:
  explicit CheckingEngine(const std::deque<GuardedWindow>& windows) : windows_(windows) {}

  Result<fabric::CopyEngine*> copyEngineFor(const std::byte* /*onGpu*/, size_t pinnedBytes) override {
    pinned_.resize(pinnedBytes);
    pinnedView_ = pinned_;
    return static_cast<fabric::CopyEngine*>(this);
  }

 private:
  [[nodiscard]] std::span<std::byte> pinnedMemory() const override { return pinnedView_; }
  [[nodiscard]] fabric::CopyQueue& inward() override { return *this; }
  [[nodiscard]] fabric::CopyQueue& outward() override { return *this; }
  [[nodiscard]] const std::optional<Error>& error() const override { return error_; }
  void enter() override {}
  void leave() override {}

  void copyIn(std::byte* onGpu, Bytes pinned) override {
    checkOnGpu(onGpu, pinned.size());
    std::ranges::copy(pinned, onGpu);
  }
  void copyOut(std::span<std::byte> pinned, const std::byte* onGpu) override {
    checkOnGpu(onGpu, pinned.size());
    std::copy_n(onGpu, pinned.size(), pinned.data());
  }
  void store(std::byte* onGpu, uint64_t value) override {
    require(reinterpret_cast<uintptr_t>(onGpu) % sizeof value == 0, "a store is not aligned");
    copyIn(onGpu, std::as_bytes(std::span(&value, 1)));
  }
  void mark(uint64_t number) override { latestMark_ = std::max(latestMark_, number); }
  [[nodiscard]] uint64_t latestMark() override { return latestMark_; }
  void finish() override {}

  void checkOnGpu(const std::byte* data, size_t bytes) const {
    for (size_t index = 1; index < windows_.size(); index += 2) {
      const std::vector<std::byte>& window = windows_[index].bytes;
      const uintptr_t offset = reinterpret_cast<uintptr_t>(data) - reinterpret_cast<uintptr_t>(window.data());
      if (offset < window.size() && bytes <= window.size() - offset) return;
    }
    require(false, "a copy reaches outside the GPU's windows");
  }

  const std::deque<GuardedWindow>& windows_;
  std::vector<std::byte> pinned_;
  std::span<std::byte> pinnedView_;
  std::optional<Error> error_;
  uint64_t latestMark_ = 0;
};

class BrokenRank final : private fabric::Clock {
 public:
  BrokenRank() {
    rma::Setup setup{.transport = &honest_.transport(), .clock = this, .timeout = 200ms, .handles = {{}, {}}};
    Listener* listener = nullptr;
    Listener* ownListener = nullptr;  // it need not accept: the comm takes eager messages as it is
    require(
        honest_.call([&] { return honest_.transport().listen(this, setup.handles[0], listener); }) == Status::Ok &&
            broken_.call([&] { return broken_.transport().listen(this, setup.handles[1], ownListener); }) == Status::Ok,
        "cannot listen");
    while (comm_ == nullptr) {
      require(broken_.call([&] { return broken_.transport().connect(this, setup.handles[0], comm_); }) == Status::Ok,
              "cannot connect");
      wait();
    }
    group_.emplace(std::move(setup), *listener, stagings_);
  }

  // Returns whether the honest rank has taken it.
  bool join(std::string hello) {
    send(rma::kHeaderTag, std::move(hello));
    for (bool done = false; !done; wait()) {
      if (honest_.call([&] { return group_->connect(done); }) != Status::Ok) return false;
    }
    for (uint32_t window = 0; window < 2; ++window) {
      rma::Header header;
      header.push(rma::Entry::Kind::DirectWindow, window, uint64_t{0}, kFuzzedWindowBytes);
      std::string bytes(base::encodedBytes(header), 0);
      base::encodeInto(std::as_writable_bytes(std::span(bytes)), header);
      send(rma::kHeaderTag, std::move(bytes));
      beginRegistering();
      while (isRegistering_) progress();
      require(windows_.back().registered != nullptr, "an honest announcement was refused");
    }
    return true;
  }

  void perform(OneSidedStep step) {
    using enum OneSidedStep::Kind;
    const auto kind = static_cast<OneSidedStep::Kind>(step.kind % OneSidedStep::kKinds);
    GuardedWindow& window = windows_[step.number % 2];
    if (kind == Header) send(rma::kHeaderTag, std::move(step.bytes));
    if (kind == Body) send(rma::kBodyTag, std::string(step.number % (2 * kBodyBytes), 'x'));
    if (kind == Close && comm_ != nullptr) broken_.call([&] { std::exchange(comm_, nullptr)->close(); });
    if (kind == Get && window.registered != nullptr) get(*window.registered, step.number / 2);
    if (kind == Register && !isRegistering_) beginRegistering();
    if (kind == Deregister) deregister(window);
    for (int round = 0; round < 3; ++round) progress();
  }

  // All of it must end in its time, whatever was sent.
  void leave() {
    const sim::Time deadline = now() + 2s;
    while (isRegistering_ && now() < deadline) progress(20ms);
    for (GuardedWindow& window : windows_) deregister(window);
    while (!honest_.call([&] { return group_->tryLeave(); }) && now() < deadline) wait(100ms);
    require(now() < deadline, "the honest rank cannot leave");
    honest_.call([&] { group_.reset(); });
    require(cluster_.world.failure().empty(), cluster_.world.failure().c_str());
  }

 private:
  fabric::Time now() override { return cluster_.world.now(); }

  void wait(sim::Time span = 500us) {
    cluster_.world.runFor(span);
    require(cluster_.world.failure().empty(), cluster_.world.failure().c_str());
    broken_.call([&] { broken_.transport().progress(); });
  }

  void progress(sim::Time span = 500us) {
    wait(span);
    honest_.call([&] { group_->progress(); });
    if (!isRegistering_) return;
    GuardedWindow& window = windows_.back();
    const Memory memory{window.bytes.data(), window.bytes.size(),
                        windows_.size() % 2 == 0 ? MemoryKind::Gpu : MemoryKind::Host};
    bool done = false;
    const Status status = honest_.call([&] { return group_->registerWindow(memory, false, window.registered, done); });
    isRegistering_ = status == Status::Ok && !done;
    if (status != Status::Ok) window.bytes = std::vector<std::byte>();
  }

  void send(int tag, std::string bytes) {
    if (comm_ == nullptr) return;
    const Bytes kept = std::as_bytes(std::span(sent_.emplace_back(std::move(bytes))));
    Request* request = nullptr;
    bool done = false;
    broken_.call([&] {
      if (comm_->send({kept.data(), kept.size(), tag}, request) == Status::Ok && request != nullptr)
        static_cast<void>(request->test(done, nullptr));
    });
  }

  void get(const rma::Window& window, size_t bytes) {
    const rma::Place end{&window, kFuzzedWindowBytes - bytes % kFuzzedWindowBytes};
    Request* request = nullptr;
    static_cast<void>(honest_.call(
        [&] { return group_->get(group_->firstContext(), 1, end, end, bytes % kFuzzedWindowBytes, request); }));
  }

  void beginRegistering() {
    windows_.emplace_back();
    isRegistering_ = true;
  }

  void deregister(GuardedWindow& window) {
    if (window.registered == nullptr) return;
    const sim::Time deadline = now() + 1s;
    while (!honest_.call([&] { return group_->tryDeregister(*window.registered); })) {
      require(now() < deadline, "a window cannot be deregistered");
      wait(100ms);
    }
    window = {.bytes = std::vector<std::byte>()};
  }

  std::deque<std::string> sent_;
  std::deque<GuardedWindow> windows_;
  CheckingEngine engine_{windows_};
  sim::Cluster cluster_{sim::Scenario{}};  // after all that its last transfers may touch
  sim::Host& honest_ = cluster_.hosts[0];
  sim::Host& broken_ = cluster_.hosts[1];
  rma::Stagings stagings_{&engine_, kBodyBytes};
  std::optional<rma::Group> group_;
  SendComm* comm_ = nullptr;
  bool isRegistering_ = false;
};

}  // namespace

void testOneInput(Bytes input) {
  base::Reader reader(input);
  std::string hello = reader.read<std::string>().value_or("");
  base::Reader asHello(std::as_bytes(std::span(hello)));
  readAndWriteBack<rma::Hello>(asHello);
  BrokenRank rank;
  const bool hasJoined = rank.join(std::move(hello));
  for (size_t count = 0; hasJoined && count < kMostSteps; ++count) {
    std::optional<OneSidedStep> step = reader.read<OneSidedStep>();
    if (!step) break;
    base::Reader asHeader(std::as_bytes(std::span(step->bytes)));
    readAndWriteBack<rma::Header>(asHeader);
    rank.perform(std::move(*step));
  }
  rank.leave();
}

}  // namespace weft::fuzz
