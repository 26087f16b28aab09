#include "plugin/aggregator.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <list>
#include <thread>
#include <utility>
#include <vector>

#include "base/log.h"
#include "coll/desk.h"
#include "coll/station.h"
#include "host/bootstrap.h"
#include "host/resolver.h"
#include "host/thread.h"
#include "plugin/collnet.h"
#include "plugin/runtime.h"

namespace weft::plugin {
namespace {

using namespace std::chrono_literals;

constexpr fabric::Time kSpinningTime = 50us;
constexpr fabric::Time kLongestNap = 8ms;
// A nap lasts this fraction of the time since anything moved, and so adds that much to the gap between a job's calls.
constexpr int kIdleTimePerNap = 32;
constexpr fabric::Time kLingerAtStop = 500ms;
// One for the station, and the rest for its workers.
constexpr size_t kCpusPerStation = 4;

class RunningAggregator final : public Aggregator {
 public:
  ~RunningAggregator() override {
    stopping_ = true;
    deskThread_.join();
    for (Post& post : posts_) post.thread.join();
  }

  Result<void> start(const AggregatorOptions& options, const base::Environment& environment) {
    Result<void> started = openDoor(options, environment);
    if (started) started = openStations(options.threads);
    if (!started) return started;

    std::vector<coll::Station*> stations;
    for (Post& post : posts_) {
      stations.push_back(&post.station);
      started = post.thread.start(base::format("weft-reduce-{}", stations.size() - 1), [this, &post] { work(post); });
      if (!started) return started;
    }
    desk_.emplace(terms_, *door_, clock_, std::move(stations));
    openPublisher();
    return deskThread_.start("weft-desk", [this] { attendDesk(); });
  }

  [[nodiscard]] base::HostPort address() const override { return address_; }
  [[nodiscard]] std::string summary() const override {
    return base::format("{} threads, {} bytes for buffers, {}; {}", posts_.size(), terms_.memoryBytes,
                        terms_.token.empty() ? "no token" : "token required", runtime_->summary());
  }

 private:
  struct Post {
    Post(std::unique_ptr<OpenDevice> opened, fabric::Clock& clock)
        : device(std::move(opened)), station(device->transport(), clock) {}

    std::unique_ptr<OpenDevice> device;
    coll::Station station;
    host::Thread thread;
  };

  Result<void> openDoor(const AggregatorOptions& options, base::Environment environment) {
    const Result<base::Settings> settings = base::readSettings(environment);
    const Result<std::string> token = settings ? readToken(*settings) : failure(settings.error());
    if (!token) return failure(token.error());
    const auto addresses = host::resolve(options.listen.host);
    if (!addresses) return failure(addresses.error());
    if (token->empty()) {
      if (!std::all_of(addresses->begin(), addresses->end(), std::mem_fn(&base::IpAddress::isLoopback))) {
        return failure(Status::InvalidUsage,
                       base::format("without a token, an aggregator listens only on loopback, not on {}. Set the "
                                    "same WEFT_TOKEN or WEFT_TOKEN_FILE here and on the ranks",
                                    options.listen.text()));
      }
      // The ranks can only be on this host, so their data needs no other interface either.
      if (base::lookUp(environment, "NCCL_SOCKET_IFNAME").empty()) environment["NCCL_SOCKET_IFNAME"] = "=lo";
    }
    terms_ = {.id = host::SystemEntropy().next() | 1, .token = *token, .memoryBytes = options.memoryBytes};

    for (const std::string& warning : base::misspeltSettings(environment)) base::warn("{}", warning);
    auto runtime = Runtime::discover(environment, Role::Aggregator);
    if (!runtime) return failure(std::move(runtime.error()));
    runtime_ = std::move(*runtime);

    auto door = host::openBootstrapAt(*addresses, options.listen, clock_);
    if (!door) return failure(std::move(door.error()));
    door_ = std::move(*door);
    address_ = {options.listen.host, door_->port()};
    return {};
  }

  Result<void> openStations(std::optional<size_t> asked) {
    const size_t cpus = runtime_->cpuShare();
    const size_t devices = runtime_->provider().devices().size();
    const size_t automatic = std::max({cpus / kCpusPerStation, std::min<size_t>(cpus, 2), devices});
    const size_t count = std::clamp<size_t>(asked.value_or(automatic), 1, kMaxAggregatorThreads);
    for (size_t index = 0; index < count; ++index) {
      auto device = runtime_->openInstance(index % devices, std::max(cpus, count) / count - 1);
      if (!device) return failure(std::move(device.error()));
      posts_.emplace_back(std::move(*device), clock_);
    }
    return {};
  }

  // Each station counts as a device.
  void openPublisher() {
    stats::Snapshot identity = runtime_->identity();
    identity.listensAt = address_.text();
    identity.memoryBytes = terms_.memoryBytes;
    publisher_.emplace(std::move(identity), [this](stats::CollNet& into) {
      for (Post& post : posts_) post.station.measure(into);
    });
    const std::span<const ofi::DeviceInfo> devices = runtime_->provider().devices();
    for (size_t index = 0; const Post& post : posts_) {
      publisher_->add(index, devices[index % devices.size()].name, post.device->transport());
      ++index;
    }
  }

  void attendDesk() {
    const auto advance = [&] {
      publisher_->progressInBackground();
      return desk_->advance();
    };
    repeat(advance, [&] { return stopping_.load(); });
  }

  void work(Post& post) {
    const auto advance = [&] { return post.station.advance(); };
    repeat(advance, [&] { return stopping_.load(); });
    post.station.stop();
    const fabric::Time deadline = clock_.now() + kLingerAtStop;
    repeat(advance, [&] { return post.station.load().groups == 0 || clock_.now() > deadline; });
  }

  template <class Step, class Done>
  void repeat(Step step, Done done) {
    host::ExceptionBarrier barrier;
    fabric::Time movedAt = clock_.now();
    while (!done()) {
      bool moved = false;
      barrier.run([&] { moved = step(); });
      const fabric::Time now = clock_.now();
      if (moved) {
        movedAt = now;
      } else if (now - movedAt < kSpinningTime) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(std::min((now - movedAt) / kIdleTimePerNap, kLongestNap));
      }
    }
  }

  host::SystemClock clock_;
  coll::Desk::Terms terms_;
  base::HostPort address_;
  std::unique_ptr<Runtime> runtime_;
  std::unique_ptr<fabric::Bootstrap> door_;
  std::list<Post> posts_;
  std::optional<coll::Desk> desk_;
  std::optional<Publisher> publisher_;
  std::atomic<bool> stopping_{false};
  host::Thread deskThread_;
};

}  // namespace

Result<std::unique_ptr<Aggregator>> startAggregator(const AggregatorOptions& options,
                                                    const base::Environment& environment) {
  auto aggregator = std::make_unique<RunningAggregator>();
  if (Result<void> started = aggregator->start(options, environment); !started)
    return failure(std::move(started.error()));
  return std::unique_ptr<Aggregator>(std::move(aggregator));
}

}  // namespace weft::plugin
