// The built plugin's argument checks and lifetime, through its exported tables, on loopback.
#include <dirent.h>
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <catch2/catch.hpp>
#include <chrono>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <mutex>
#include <thread>

#include "nccl/net.h"
#include "nccl/tuner.h"

namespace weft::abi {
namespace {

using Catch::Contains;
using nccl::Result;
using Handle = std::array<std::byte, nccl::kHandleBytes>;

constexpr uint64_t kCommId = 0x5eed;

const void* exported(const std::string& name) {
  void* plugin = dlopen(".libs/libnccl-net-weft.so", RTLD_NOW);
  REQUIRE(plugin != nullptr);
  return dlsym(plugin, name.c_str());
}

template <class Net>
const Net& table() {
  return *static_cast<const Net*>(exported("ncclNetPlugin_v" + std::to_string(Net::kVersion)));
}

std::mutex logMutex;
std::string logged;

void logger(nccl::LogLevel /*level*/, unsigned long /*subsystems*/, const char* /*file*/, int /*line*/,
            const char* format, ...) {
  std::array<char, 1024> line{};
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(line.data(), line.size(), format, arguments);
  va_end(arguments);
  const std::scoped_lock lock(logMutex);
  logged += line.data();
}

void loggerThatExits(nccl::LogLevel, unsigned long, const char*, int, const char*, ...) { std::exit(0); }

std::string takeLog() {
  const std::scoped_lock lock(logMutex);
  return std::exchange(logged, "");
}

size_t countEntries(const char* folder) {
  DIR* listing = opendir(folder);
  size_t count = 0;
  while (readdir(listing) != nullptr) ++count;
  closedir(listing);
  return count;
}

bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

// Whether `body` holds in a child process, which then exits normally.
bool holdsInChild(const std::function<bool()>& body) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    std::exit(body() ? 0 : 1);
  }
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

// One init and its finalize.
struct Communicator {
  Communicator() {
    setenv("WEFT_NICS", "lo", 1);
    REQUIRE(net.init(&context, kCommId, nullptr, logger, nullptr) == Result::Success);
  }
  Communicator(const Communicator&) = delete;
  ~Communicator() { net.finalize(context); }

  const nccl::NetV12& net = table<nccl::NetV12>();
  void* context = nullptr;
};

// A connection of the device to itself.
struct Loop {
  Loop(const nccl::NetV12& table, void* context) : net(table) {
    Handle handle;
    void* listener = nullptr;
    if (net.listen(context, 0, handle.data(), &listener) != Result::Success) return;
    eventually([&] {
      if (sender == nullptr) net.connect(context, 0, handle.data(), &sender, nullptr);
      net.accept(listener, &receiver, nullptr);
      return receiver != nullptr;
    });
    net.closeListen(listener);
  }
  Loop(const Loop&) = delete;
  ~Loop() {
    net.closeSend(sender);
    net.closeRecv(receiver);
  }

  [[nodiscard]] bool carriesAMessage() const {
    void* data = nullptr;
    void* registration = nullptr;
    size_t size = 0;
    int tag = 0;
    std::array<void*, 2> requests{};
    if (net.irecv(receiver, 1, &data, &size, &tag, &registration, nullptr, &requests[0]) != Result::Success)
      return false;
    eventually([&] {
      return net.isend(sender, data, size, tag, registration, nullptr, &requests[1]) != Result::Success ||
             requests[1] != nullptr;
    });
    return std::all_of(requests.begin(), requests.end(), [&](void* request) {
      int done = 0;
      return eventually([&] { return net.test(request, &done, nullptr) != Result::Success || done != 0; }) && done != 0;
    });
  }

  const nccl::NetV12& net;
  void* sender = nullptr;
  void* receiver = nullptr;
};

TEST_CASE("a communicator's traffic class gets one warning") {
  const Communicator first;
  const auto logOfInit = [&](int trafficClass) {
    nccl::Config config{trafficClass};
    void* context = nullptr;
    takeLog();
    REQUIRE(first.net.init(&context, kCommId + 1, &config, logger, nullptr) == Result::Success);
    first.net.finalize(context);
    return takeLog();
  };
  CHECK_THAT(logOfInit(-1), !Contains("trafficClass"));
  CHECK_THAT(logOfInit(106), Contains("trafficClass has no effect") && Contains("default_roce_tos"));
  CHECK_THAT(logOfInit(106), !Contains("trafficClass"));
}

TEST_CASE("a malformed call is refused with its cause, and its output is cleared") {
  const Communicator communicator;
  const nccl::NetV12& net = communicator.net;
  const nccl::NetV7& old = table<nccl::NetV7>();
  const Loop loop(net, communicator.context);
  Handle handle{};
  void* data = handle.data();
  int negative = -1;
  int tag = 0;
  void* output = nullptr;

  const auto refuses = [&](const char* cause, const std::function<Result()>& call) {
    takeLog();
    output = &output;
    CHECK(call() == Result::InvalidArgument);
    CHECK(output == nullptr);
    CHECK_THAT(takeLog(), Catch::StartsWith("NET/weft ") && Contains(cause));
  };
  refuses("no device 1", [&] { return old.listen(1, data, &output); });
  refuses("no device -1", [&] { return old.connect(-1, data, &output, nullptr); });
  refuses("handle is a null", [&] { return old.listen(0, nullptr, &output); });
  refuses("handle is a null", [&] { return old.connect(0, nullptr, &output, nullptr); });
  refuses("listenComm is a null", [&] { return old.accept(nullptr, &output, nullptr); });
  refuses("-1 bytes", [&] { return old.regMr(loop.sender, data, -1, nccl::kPtrHost, &output); });
  refuses("only host memory", [&] { return net.regMr(loop.sender, data, 8, nccl::kPtrCuda, &output); });
  refuses("sendComm is a null", [&] { return old.isend(nullptr, data, 8, 0, nullptr, &output); });
  refuses("data is a null", [&] { return old.isend(loop.sender, nullptr, 8, 0, nullptr, &output); });
  refuses("-1 bytes", [&] { return old.isend(loop.sender, data, -1, 0, nullptr, &output); });
  refuses("2147483648 bytes",
          [&] { return net.isend(loop.sender, data, size_t{1} << 31, 0, nullptr, nullptr, &output); });
  refuses("group of 0", [&] { return old.irecv(loop.receiver, 0, &data, &tag, &tag, nullptr, &output); });
  refuses("group of 9", [&] { return old.irecv(loop.receiver, 9, &data, &tag, &tag, nullptr, &output); });
  refuses("-1 bytes", [&] { return old.irecv(loop.receiver, 1, &data, &negative, &tag, nullptr, &output); });

  int done = 1;
  CHECK(net.test(nullptr, &done, nullptr) == Result::InvalidArgument);
  CHECK(done == 0);
  CHECK(old.getProperties(0, nullptr) == Result::InvalidArgument);
  CHECK(net.deregMr(loop.sender, nullptr) == Result::Success);
  CHECK(loop.carriesAMessage());
}

TEST_CASE("the last finalize frees everything but the properties' strings, and init starts afresh") {
  { const Communicator loadsLibfabric; }
  const size_t threads = countEntries("/proc/self/task");
  const size_t descriptors = countEntries("/proc/self/fd");
  nccl::PropertiesV12 properties{};
  {
    const Communicator first;
    const Loop loop(first.net, first.context);
    { const Communicator second; }
    CHECK(loop.carriesAMessage());
    CHECK(countEntries("/proc/self/task") > threads);
    CHECK(first.net.getProperties(0, &properties) == Result::Success);
  }
  CHECK(eventually([&] { return countEntries("/proc/self/task") == threads; }));
  CHECK(countEntries("/proc/self/fd") == descriptors);
  CHECK(std::string(properties.name) == "lo");

  int count = 1;
  CHECK(table<nccl::NetV12>().devices(&count) == Result::InvalidUsage);
  CHECK(count == 0);

  takeLog();
  setenv("WEFT_PROTOCOL", "sendrecv", 1);
  const Communicator afresh;
  unsetenv("WEFT_PROTOCOL");
  CHECK_THAT(takeLog(), Contains("protocol sendrecv"));
}

TEST_CASE("a comm that is still open keeps working after the last finalize") {
  auto communicator = std::make_unique<Communicator>();
  {
    const Loop loop(communicator->net, communicator->context);
    communicator.reset();
    CHECK(loop.carriesAMessage());
  }
  const Communicator endsTheRuntime;
}

TEST_CASE("finalize ignores what init did not give out") {
  const Communicator communicator;
  int count = 0;
  CHECK(communicator.net.finalize(nullptr) == Result::Success);
  CHECK(communicator.net.finalize(&count) == Result::Success);
  CHECK(communicator.net.devices(&count) == Result::Success);
}

// Tree, ring and CollnetDirect, each with LL, LL128 and Simple.
using Costs = std::array<float, 9>;
using Plan = std::pair<Costs, int>;  // and the channels

Plan tuned(uint64_t commId, size_t ranks, int collective, Costs costs) {
  const auto& tuner = *static_cast<const nccl::TunerV5*>(exported("ncclTunerPlugin_v5"));
  void* context = nullptr;
  int channels = 0;
  REQUIRE(tuner.init(&context, commId, ranks, 2, logger, nullptr, nullptr) == Result::Success);
  CHECK(tuner.getCollInfo(context, collective, 8, 1, costs.data(), 3, 3, 0, &channels) == Result::Success);
  CHECK(tuner.finalize(context) == Result::Success);
  return {costs, channels};
}

TEST_CASE("the tuner advises only a communicator that uses the plugin, also on calls that it takes from CollNet") {
  const Communicator communicator;
  const Costs ring{17, -1, 36, 16, -1, 51, -1, -1, -1};
  const auto [costs, channels] = tuned(kCommId, 2, nccl::kAllReduce, ring);
  CHECK((costs[0] > 15.9F && costs[0] < 16));
  CHECK(std::equal(costs.begin() + 1, costs.end(), ring.begin() + 1));
  CHECK(channels == 1);

  CHECK(tuned(kCommId + 1, 2, nccl::kAllReduce, ring) == Plan{ring, 0});
  CHECK(tuned(kCommId, 16, nccl::kAllReduce, ring) == Plan{costs, 1});
  CHECK(tuned(kCommId, 2, nccl::kAllGather, ring) == Plan{ring, 1});
  const Costs collNet{17, -1, 36, 16, -1, 51, -1, -1, 15};
  Costs withoutCollNet = costs;
  withoutCollNet.back() = 1e30F;
  CHECK(tuned(kCommId, 2, nccl::kAllReduce, collNet) == Plan{withoutCollNet, 1});
  CHECK(tuned(kCommId + 1, 2, nccl::kAllReduce, collNet) == Plan{collNet, 0});
  const Costs nothing{-1, -1, -1, -1, -1, -1, -1, -1, -1};
  CHECK(tuned(kCommId, 2, nccl::kAllReduce, nothing) == Plan{nothing, 0});
}

TEST_CASE("the tuner keeps LL128 off tcp, unless nothing else is allowed") {
  const Communicator communicator;
  const Costs several{-1, -1, -1, 20, 10, 30, -1, -1, -1};
  // NCCL 2.31, which calls this version of the net, would take a cost of -1 for the best.
  CHECK(tuned(kCommId, 16, nccl::kAllGather, several).first == Costs{-1, -1, -1, 20, 1e30F, 30, -1, -1, -1});
  const Costs forced{-1, 12, -1, -1, 10, -1, -1, -1, -1};
  CHECK(tuned(kCommId, 16, nccl::kAllGather, forced).first == forced);
}

TEST_CASE("an init that has no finalize keeps the runtime for good") {
  CHECK(holdsInChild([] {
    const nccl::NetV8& old = table<nccl::NetV8>();
    if (const Communicator communicator; old.init(nullptr) != Result::Success) return false;
    int count = 0;
    return old.devices(&count) == Result::Success;
  }));
}

TEST_CASE("a forked child leaves its parent's connections alone, and can make its own") {
  const Communicator communicator;
  const nccl::NetV12& net = communicator.net;
  const Loop loop(net, communicator.context);
  CHECK(holdsInChild([&] {
    const auto isRefused = [&] {
      return !loop.carriesAMessage() && takeLog().find("forked child") != std::string::npos;
    };
    const bool refusedAtFirst = isRefused();
    const Loop own(net, communicator.context);
    const bool closed =
        net.closeSend(loop.sender) == Result::Success && net.finalize(communicator.context) == Result::Success;
    return refusedAtFirst && isRefused() && closed && own.carriesAMessage();
  }));
  CHECK(loop.carriesAMessage());
}

TEST_CASE("an exit from inside a call does not hang") {
  { const Communicator registersTheExitHandler; }
  CHECK(holdsInChild([] {
    void* context = nullptr;
    table<nccl::NetV12>().init(&context, 0, nullptr, loggerThatExits, nullptr);
    return false;
  }));
}

}  // namespace
}  // namespace weft::abi
