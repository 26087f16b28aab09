// shared_device [PLUGIN]: what it costs a thread that another uses the same device, as NCCL's threads do in a process
// with several GPUs or communicators. It needs two free cores.
// It connects to itself, over loopback unless WEFT_NICS or NCCL_SOCKET_IFNAME is set.
#include <atomic>
#include <future>

#include "base/try.h"
#include "cli/clock.h"
#include "cli/console.h"
#include "cli/net/connection.h"
#include "cli/numbers.h"
#include "plugin_program.h"

namespace weft::cli {
namespace {

constexpr size_t kMessageBytes = size_t{16} * 1024;
constexpr Seconds kTimePerFigure{1};

// A comm from the device to itself.
class Loop {
 public:
  Loop(NetPlugin& plugin, Memory memory)
      : memory_(std::move(memory)), connection_(plugin, Deadline(Seconds(30), "a fixed limit"), memory_) {}

  Result<void> connect() { return connection_.connect(0, WEFT_TRY(connection_.listen(0))); }
  Result<void> startReceive() { return connection_.startReceive(memory_.bytes.first(kMessageBytes)); }
  Result<void> pollReceive() {
    WEFT_TRY(connection_.pollReceive());
    return {};
  }
  Result<void> sendAndFinish() {
    WEFT_TRY(connection_.startSend(memory_.bytes.last(kMessageBytes)));
    WEFT_TRY(connection_.finishSend());
    return expectSize(WEFT_TRY(connection_.finishReceive()), kMessageBytes);
  }
  Result<void> pass() {
    WEFT_TRY(startReceive());
    return sendAndFinish();
  }

 private:
  Memory memory_;
  Connection connection_;
};

Result<void> printTimeOf(const char* title, Loop& loop) {
  const Stopwatch clock;
  double messages = 0;
  for (; clock.elapsed() < kTimePerFigure; ++messages) WEFT_TRY(loop.pass());
  return printLine(base::format("{:<32} {:>8}", title, formatFigure(clock.elapsed().count() * 1e6 / messages)));
}

Result<void> printTimeBeside(const char* title, Loop& loop, auto otherStep) {
  std::atomic<bool> over = false;
  auto other = std::async(std::launch::async, [&]() -> Result<void> {
    while (!over) WEFT_TRY(otherStep());
    return {};
  });
  const Result<void> printed = printTimeOf(title, loop);
  over = true;
  WEFT_TRY(other.get());
  return printed;
}

Result<void> run(std::span<char*> arguments) {
  const auto plugin = WEFT_TRY(loadChosenPlugin("shared_device", arguments));
  WEFT_TRY(plugin->device(0));
  Loop timed(*plugin, WEFT_TRY(Memory::allocate(2 * kMessageBytes)));
  Loop other(*plugin, WEFT_TRY(Memory::allocate(2 * kMessageBytes)));
  WEFT_TRY(timed.connect());
  WEFT_TRY(other.connect());
  WEFT_TRY(printLine(base::format("us per message of {} in {}", formatSize(kMessageBytes), plugin->info().path)));
  WEFT_TRY(printTimeOf("alone", timed));
  WEFT_TRY(other.startReceive());
  WEFT_TRY(printTimeBeside("beside a thread that only polls", timed, [&] { return other.pollReceive(); }));
  WEFT_TRY(other.sendAndFinish());
  return printTimeBeside("beside one that does the same", timed, [&] { return other.pass(); });
}

}  // namespace
}  // namespace weft::cli

int main(int argc, char** argv) { return weft::cli::exitStatusOf(weft::cli::run({argv + 1, argv + argc})); }
