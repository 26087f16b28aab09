// registration [PLUGIN]: times regMr and deregMr, through the ABI, with 100,000 registrations live on one comm.
// It connects to itself, over loopback unless WEFT_NICS or NCCL_SOCKET_IFNAME is set.
#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include "base/try.h"
#include "cli/clock.h"
#include "cli/console.h"
#include "cli/net/connection.h"
#include "cli/net/plugin.h"
#include "cli/numbers.h"
#include "plugin_program.h"

namespace weft::cli {
namespace {

constexpr size_t kLive = 100000;
constexpr size_t kBufferBytes = 4096;
constexpr size_t kStride = 2 * kBufferBytes;  // no two buffers touch, so a cache cannot merge them
constexpr Seconds kConnectLimit{30};

struct Loop {
  PluginObject sendComm;
  PluginObject recvComm;
};

Result<Loop> connectToSelf(NetPlugin& plugin) {
  WEFT_TRY(plugin.device(0));
  ListenHandle handle{};
  const PluginObject listener = WEFT_TRY(plugin.listen(0, handle));
  Loop loop;
  for (const Stopwatch waited; waited.elapsed() < kConnectLimit;) {
    if (!loop.sendComm) loop.sendComm = WEFT_TRY(plugin.connect(0, handle));
    if (!loop.recvComm) loop.recvComm = WEFT_TRY(plugin.accept(listener.get()));
    if (loop.sendComm && loop.recvComm) return loop;
  }
  return fail(Status::RemoteError, "the plugin did not connect to itself within {} s", kConnectLimit.count());
}

class Registrations {
 public:
  Registrations(NetPlugin& plugin, void* comm, Bytes memory) : plugin_(plugin), comm_(comm), memory_(memory) {}

  // These two return the call's duration in microseconds.
  Result<double> add(size_t index) {
    const Stopwatch call;
    live_[index] = WEFT_TRY(plugin_.registerMemory(comm_, {memory_.subspan(index * kStride, kBufferBytes)}));
    return call.elapsed().count() * 1e6;
  }

  double remove(size_t index) {
    const Stopwatch call;
    live_[index].reset();
    return call.elapsed().count() * 1e6;
  }

 private:
  NetPlugin& plugin_;
  void* comm_;
  Bytes memory_;
  std::vector<PluginObject> live_{kLive};
};

Result<void> printRow(const char* title, std::vector<double> microseconds) {
  std::sort(microseconds.begin(), microseconds.end());
  return printLine(base::format("{:<28} {:>8} {:>8} {:>8}", title, formatFigure(mean(microseconds)),
                                formatFigure(median(microseconds)), formatFigure(microseconds[kLive * 99 / 100])));
}

// Every phase visits the buffers in a new random order, which no sorted or recently-used list favours.
Result<void> measure(Registrations& registrations) {
  std::vector<size_t> task(kLive);
  std::iota(task.begin(), task.end(), 0);
  std::mt19937_64 random(kLive);
  std::vector<double> added(kLive);
  std::vector<double> removed(kLive);
  WEFT_TRY(printLine(base::format("{:<28} {:>8} {:>8} {:>8}", "us per call", "mean", "median", "99%")));

  std::shuffle(task.begin(), task.end(), random);
  for (const size_t i : task) added[i] = WEFT_TRY(registrations.add(i));
  WEFT_TRY(printRow("regMr, filling up", added));

  std::shuffle(task.begin(), task.end(), random);
  for (const size_t i : task) {
    removed[i] = registrations.remove(i);
    added[i] = WEFT_TRY(registrations.add(i));
  }
  WEFT_TRY(printRow("regMr, all others live", added));
  WEFT_TRY(printRow("deregMr, all others live", removed));

  std::shuffle(task.begin(), task.end(), random);
  for (const size_t i : task) removed[i] = registrations.remove(i);
  return printRow("deregMr, emptying", removed);
}

Result<void> run(std::span<char*> arguments) {
  const auto plugin = WEFT_TRY(loadChosenPlugin("registration", arguments));
  const Memory memory = WEFT_TRY(Memory::allocate(kLive * kStride));
  const Loop loop = WEFT_TRY(connectToSelf(*plugin));
  WEFT_TRY(
      printLine(base::format("{} registrations of {} in {}", kLive, formatSize(kBufferBytes), plugin->info().path)));
  Registrations registrations(*plugin, loop.recvComm.get(), memory.bytes);
  return measure(registrations);
}

}  // namespace
}  // namespace weft::cli

int main(int argc, char** argv) { return weft::cli::exitStatusOf(weft::cli::run({argv + 1, argv + argc})); }
