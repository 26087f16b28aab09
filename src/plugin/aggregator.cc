// Gives a coll::Server its devices, its listening socket and its threads.
#include "plugin/aggregator.h"

#include <sys/prctl.h>

#include <algorithm>
#include <atomic>
#include <list>
#include <mutex>
#include <thread>

#include "base/fair_lock.h"
#include "base/log.h"
#include "base/try.h"
#include "coll/aggregator/server.h"
#include "host/bootstrap.h"
#include "host/resolver.h"
#include "host/thread.h"
#include "plugin/runtime.h"
#include "plugin/token_file.h"

namespace weft::plugin {
namespace {

// Longer than the gap between the calls of a job that makes small ones in a row.
constexpr fabric::Time kSpinTime = std::chrono::microseconds(200);
// By default the kernel adds 50 us to every sleep, and so to a small call.
constexpr unsigned long kTimerSlackNanoseconds = 1000;
constexpr fabric::Time kMaxIdleSleep = std::chrono::milliseconds(8);
// An idle thread sleeps for its idle time divided by this, and so adds only that much to the gap between a job's calls.
constexpr int kIdleTimePerSleep = 32;
// One for the reducer thread, and the rest for its transport's workers.
constexpr size_t kCpusPerReducerThread = 4;

class RunningAggregator final : public Aggregator {
 public:
  ~RunningAggregator() override {
    stopAdmitting_ = true;
    admissionThread_.join();
    if (server_) server_->stop();
    reducerThreads_.clear();
  }

  Result<void> start(AggregatorOptions options, base::Environment environment) {
    const base::Settings settings = WEFT_TRY(base::readSettings(environment));
    config_ = {.id = entropy_.next() | 1, .tokens = {}, .memoryBytes = options.memoryBytes};
    config_.tokens = WEFT_TRY(readTokens(settings));
    if (options.listen.host.empty()) options.listen.host = config_.tokens.empty() ? "127.0.0.1" : "0.0.0.0";
    const auto addresses = WEFT_TRY(host::resolve(options.listen.host));
    if (config_.tokens.empty()) {
      if (!std::all_of(addresses.begin(), addresses.end(), std::mem_fn(&base::IpAddress::isLoopback))) {
        return fail(Status::InvalidUsage,
                    "without a token, an aggregator listens only on loopback, not on {}. Set the same WEFT_TOKEN or "
                    "WEFT_TOKEN_FILE here and on the ranks",
                    options.listen.text());
      }
      // The ranks can only be on this host, so their data needs no other interface either.
      if (base::lookUp(environment, "NCCL_SOCKET_IFNAME").empty()) environment["NCCL_SOCKET_IFNAME"] = "=lo";
    }
    for (const std::string& warning : base::misspeltSettings(environment)) base::warn("{}", warning);
    runtime_ = WEFT_TRY(Runtime::discover(environment, Role::Aggregator));
    config_.wireConfig = runtime_->wireConfig();
    listener_ = WEFT_TRY(host::openBootstrapAt(addresses, options.listen, clock_));
    address_ = {options.listen.host, listener_->port()};
    server_.emplace(config_, *listener_, clock_, entropy_);
    WEFT_TRY(startReducerThreads(options.threads));
    openPublisher();
    const auto admit = [this] {
      publisher_->progressInBackground();
      const std::scoped_lock lock(serverMutex_);
      return server_->admit();
    };
    return admissionThread_.start("weft-admit", [this, admit] { poll(admit, [&] { return stopAdmitting_.load(); }); });
  }

  [[nodiscard]] base::HostPort address() const override { return address_; }
  [[nodiscard]] std::string summary(DescribeTransport describe) const override {
    const stats::Snapshot& constants = runtime_->constants();
    return base::format("{} threads, {} bytes for buffers, {}; {}", devices_.size(), config_.memoryBytes,
                        config_.tokens.empty() ? "no token" : "token required",
                        runtime_->summary(describe(constants.provider, constants.protocol)));
  }

  Result<size_t> reloadTokens() override {
    const coll::Tokens tokens = WEFT_TRY(TokenReloader(runtime_->settings()).reload(kTokenFilePatience));
    const std::scoped_lock lock(serverMutex_);
    server_->setTokens(tokens);
    return tokens.size();
  }

  size_t drain() override {
    const std::scoped_lock lock(serverMutex_);
    server_->drain();
    return server_->load().groups;
  }

  [[nodiscard]] bool drained() override {
    const std::scoped_lock lock(serverMutex_);
    return server_->drained();
  }

 private:
  Result<void> startReducerThreads(std::optional<size_t> asked) {
    const size_t cpus = runtime_->cpuShare();
    const size_t devices = runtime_->provider().devices().size();
    const size_t automatic = std::max({cpus / kCpusPerReducerThread, std::min<size_t>(cpus, 2), devices});
    const size_t count = std::clamp<size_t>(asked.value_or(automatic), 1, kMaxAggregatorThreads);
    for (size_t index = 0; index < count; ++index) {
      devices_.push_back(WEFT_TRY(runtime_->openInstance(index % devices, std::max(cpus, count) / count - 1)));
      coll::ReducerThread& work = server_->addThread(devices_.back()->transport());
      const auto body = [this, &work] { poll([&] { return work.progress(); }, [&] { return work.stopped(); }); };
      WEFT_TRY(reducerThreads_.emplace_back().start(base::format("weft-reduce-{}", index), body));
    }
    return {};
  }

  // In the statistics, each reducer thread counts as a device.
  void openPublisher() {
    stats::Snapshot constants = runtime_->constants();
    constants.listensAt = address_.text();
    constants.memoryBytes = config_.memoryBytes;
    publisher_.emplace(std::move(constants), [this](stats::Snapshot& into) { server_->measure(into.collNet); });
    const std::span<const ofi::DeviceInfo> devices = runtime_->provider().devices();
    for (size_t index = 0; index < devices_.size(); ++index) {
      publisher_->add(index, devices[index % devices.size()].name, devices_[index]->transport());
    }
  }

  template <class Step, class Done>
  void poll(Step step, Done done) {
    prctl(PR_SET_TIMERSLACK, kTimerSlackNanoseconds);
    host::ExceptionBarrier barrier;
    fabric::Time movedAt = clock_.now();
    while (!done()) {
      bool moved = false;
      barrier.run([&] { moved = step(); });
      const fabric::Time now = clock_.now();
      if (moved) {
        movedAt = now;
      } else if (now - movedAt < kSpinTime) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(std::min((now - movedAt) / kIdleTimePerSleep, kMaxIdleSleep));
      }
    }
  }

  host::SystemClock clock_;
  host::SystemEntropy entropy_;
  coll::Server::Config config_;
  base::HostPort address_;
  std::unique_ptr<Runtime> runtime_;
  std::unique_ptr<fabric::Bootstrap> listener_;
  std::vector<std::unique_ptr<OpenDevice>> devices_;  // one for each reducer thread
  base::FairLock serverMutex_;                        // taken before a ReducerThread's
  std::optional<coll::Server> server_;
  std::optional<Publisher> publisher_;
  std::atomic<bool> stopAdmitting_{false};
  std::list<host::Thread> reducerThreads_;
  host::Thread admissionThread_;
};

}  // namespace

Result<std::unique_ptr<Aggregator>> startAggregator(const AggregatorOptions& options,
                                                    const base::Environment& environment) {
  auto aggregator = std::make_unique<RunningAggregator>();
  WEFT_TRY(aggregator->start(options, environment));
  return std::unique_ptr<Aggregator>(std::move(aggregator));
}

}  // namespace weft::plugin
