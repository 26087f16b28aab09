// caller PLUGIN PROVIDER BYTES|idle COMMS ROUNDS REPETITIONS: one case of benchmarks/overhead, as a line of JSON.
//
// A round is one message on a connection of the plugin to itself: irecv, isend, and test until both are done.
// With `idle` it is one test of a receive that nothing is sent to. Each other comm holds such a receive throughout.
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <memory>
#include <new>
#include <string>
#include <vector>

#include "nccl/net.h"

namespace weft::null_fabric {
namespace {

thread_local size_t allocations = 0;

[[noreturn]] void die(const char* problem) {
  std::fprintf(stderr, "caller: %s\n", problem);
  std::_Exit(EXIT_FAILURE);
}

void require(nccl::Result result) {
  if (result != nccl::Result::Success) die("a call of the plugin failed; `weft doctor` may tell why");
}

template <class Symbol>
Symbol* load(const char* path, const char* name) {
  void* library = dlopen(path, RTLD_NOW);
  void* symbol = library != nullptr ? dlsym(library, name) : nullptr;
  if (symbol == nullptr) die(dlerror());
  return reinterpret_cast<Symbol*>(symbol);
}

void dropLog(nccl::LogLevel /*level*/, unsigned long /*subsystems*/, const char* /*file*/, int /*line*/,
             const char* /*format*/, ...) {}

double threadNanoseconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) * 1e9 + static_cast<double>(time.tv_nsec);
}

class Loop {
 public:
  Loop(const nccl::NetV8& net, std::byte* memory, int bytes)
      : net_(net), source_(memory), target_(memory + bytes), bytes_(bytes) {
    std::array<char, nccl::kHandleBytes> handle{};
    void* listener = nullptr;
    nccl::DeviceHandle* unused = nullptr;
    require(net.listen(0, handle.data(), &listener));
    while (out_ == nullptr || in_ == nullptr) {
      if (out_ == nullptr) require(net.connect(0, handle.data(), &out_, &unused));
      if (in_ == nullptr) require(net.accept(listener, &in_, &unused));
    }
    require(net.closeListen(listener));
    require(net.regMr(in_, memory, 2 * static_cast<size_t>(bytes), nccl::kPtrHost, &registration_));
  }

  void* receive() {
    void* request = nullptr;
    int tag = 0;
    require(net_.irecv(in_, 1, &target_, &bytes_, &tag, &registration_, &request));
    return request;
  }

  bool test(void* request) {
    int done = 0;
    int size = 0;
    require(net_.test(request, &done, &size));
    if (done != 0 && size != bytes_) die("a message has the wrong size");
    return done != 0;
  }

  void pass() {
    void* const arrival = receive();
    void* departure = nullptr;
    require(net_.isend(out_, source_, bytes_, 0, registration_, &departure));
    while (!test(departure)) continue;
    while (!test(arrival)) continue;
  }

 private:
  const nccl::NetV8& net_;
  void* source_;
  void* target_;
  int bytes_;
  void* out_ = nullptr;
  void* in_ = nullptr;
  void* registration_ = nullptr;
};

void play(Loop& loop, void* idleRequest, size_t rounds) {
  for (size_t round = 0; round < rounds; ++round) {
    if (idleRequest == nullptr) {
      loop.pass();
    } else if (loop.test(idleRequest)) {
      die("a receive finished without a send");
    }
  }
}

// Instructions are counted within the function of this name.
[[gnu::noinline]] double measuredRounds(Loop& loop, void* idleRequest, size_t rounds) {
  const double start = threadNanoseconds();
  play(loop, idleRequest, rounds);
  return (threadNanoseconds() - start) / static_cast<double>(rounds);
}

void run(const std::vector<const char*>& arguments) {
  if (arguments.size() != 6) die("usage: caller PLUGIN PROVIDER BYTES|idle COMMS ROUNDS REPETITIONS");
  const auto number = [&](size_t index) { return std::max(std::strtoul(arguments[index], nullptr, 10), 1UL); };
  const auto& net = *load<nccl::NetV8>(arguments[0], "ncclNetPlugin_v8");
  require(net.init(dropLog));
  const auto countWrites = load<uint64_t()>(arguments[1], "nullFabricWrites");

  const std::unique_ptr<std::byte[]> memory(new std::byte[2 * number(2)]);
  std::vector<Loop> loops;
  while (loops.size() < number(3)) loops.emplace_back(net, memory.get(), static_cast<int>(number(2)));
  for (size_t other = 1; other < loops.size(); ++other) loops[other].receive();
  void* const idleRequest = std::string(arguments[2]) == "idle" ? loops[0].receive() : nullptr;

  const size_t rounds = number(4);
  std::vector<double> samples(number(5));
  play(loops[0], idleRequest, rounds);
  const size_t allocationsBefore = allocations;
  const uint64_t writesBefore = countWrites();
  for (double& sample : samples) sample = measuredRounds(loops[0], idleRequest, rounds);
  const size_t allocated = allocations - allocationsBefore;
  const double stripes =
      static_cast<double>(countWrites() - writesBefore) / static_cast<double>(rounds * samples.size());

  std::sort(samples.begin(), samples.end());
  std::printf("{\"ns\": %.1f, \"stripes\": %.2f, \"allocations\": %zu}\n", samples[samples.size() / 2], stripes,
              allocated);
}

}  // namespace
}  // namespace weft::null_fabric

int main(int argc, char** argv) { weft::null_fabric::run({argv + 1, argv + argc}); }

// These serve the plugin too.
void* operator new(size_t bytes) {
  ++weft::null_fabric::allocations;
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}

void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }
