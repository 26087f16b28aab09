// weft-sim: runs seeds on the simulated fabric, or replays one with a trace.
#include <malloc.h>
#include <sys/time.h>
#include <unistd.h>

#include <array>
#include <charconv>
#include <csignal>
#include <cstdio>
#include <limits>
#include <optional>
#include <string_view>

#include "sim/collnet/simulation.h"
#include "sim/one_sided/simulation.h"
#include "sim/simulation.h"

namespace weft::sim {
namespace {

constexpr const char* kUsage = R"(Runs Weft's protocols on a seeded simulated fabric.

  weft-sim --seed N                 replay one seed, with its scenario and trace
  weft-sim [--from A] --count N     run N seeds, starting at A (default 0)
  weft-sim [--from A] --seconds N   run seeds for N seconds
  weft-sim collnet ...              the same with CollNet groups in place of plain comms
  weft-sim one-sided ...            the same with puts, gets and signals
)";

struct Options {
  std::optional<uint64_t> seed;
  std::optional<uint64_t> from;
  std::optional<uint64_t> count;
  std::optional<uint64_t> seconds;
};

std::optional<Options> parse(std::span<char*> words) {
  Options options;
  if (words.size() % 2 != 0) return std::nullopt;
  for (size_t i = 0; i < words.size(); i += 2) {
    const std::string_view name = words[i];
    const std::string_view text = words[i + 1];
    uint64_t value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
    if (name == "--seed") {
      options.seed = value;
    } else if (name == "--from") {
      options.from = value;
    } else if (name == "--count") {
      options.count = value;
    } else if (name == "--seconds") {
      options.seconds = value;
    } else {
      return std::nullopt;
    }
  }
  const bool runsMany = options.count || options.seconds;
  if (options.seed ? runsMany || options.from : !runsMany) return std::nullopt;
  return options;
}

// A crash or an endless loop must name its seed too.
std::array<char, 64> crashMessage{};

void printCrashMessage(int signal) {
  [[maybe_unused]] const ssize_t written =
      write(STDERR_FILENO, crashMessage.data(), std::string_view(crashMessage.data()).size());
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

// A sanitizer's handlers stay, since they say more.
void catchCrashes() {
  for (const int signal : {SIGABRT, SIGFPE, SIGILL, SIGPROF, SIGSEGV}) {
    struct sigaction present {};
    if (sigaction(signal, nullptr, &present) == 0 && present.sa_handler == SIG_DFL)
      std::signal(signal, printCrashMessage);
  }
}

// It counts CPU time, since a long run may get little of a busy host.
void startWatchdog(uint64_t seed) {
  constexpr itimerval kTimePerSeed{.it_interval = {}, .it_value = {.tv_sec = 60, .tv_usec = 0}};
  crashMessage = {};
  base::format("seed {} crashed or never ended\n", seed).copy(crashMessage.data(), crashMessage.size() - 1);
  setitimer(ITIMER_PROF, &kTimePerSeed, nullptr);
}

template <class Run, auto Draw>
int replay(uint64_t seed) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  const auto scenario = Draw(seed);
  std::fputs(describe(scenario).c_str(), stdout);
  Run simulation(scenario, true);
  const std::string failure = simulation.run();
  const uint64_t hash = simulation.cluster().world.traceHash();
  std::puts(base::format("seed {}, trace hash {:016x}: {}", seed, hash, failure.empty() ? "passed" : failure).c_str());
  return failure.empty() ? 0 : 1;
}

template <class Run, auto Draw>
int simulate(const Options& options) {
  if (options.seed) return replay<Run, Draw>(*options.seed);
  // Keeping freed memory saves each seed its page faults.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
  catchCrashes();

  const auto start = std::chrono::steady_clock::now();
  const auto timeIsUp = [&] {
    return options.seconds && std::chrono::steady_clock::now() - start >= std::chrono::seconds(*options.seconds);
  };
  const uint64_t first = options.from.value_or(0);
  uint64_t ran = 0;
  uint64_t failed = 0;
  MarkCounts reached{};
  for (; ran < options.count.value_or(std::numeric_limits<uint64_t>::max()) && !timeIsUp(); ++ran) {
    startWatchdog(first + ran);
    Run simulation(Draw(first + ran));
    if (const std::string& failure = simulation.run(); !failure.empty()) {
      ++failed;
      std::puts(base::format("seed {}: {}", first + ran, failure).c_str());
      std::fflush(stdout);
    }
    simulation.cluster().world.countMarksIn(reached);
  }
  for (size_t mark = 0; mark < reached.size(); ++mark) {
    if (reached[mark] > 0) std::puts(base::format("in {:6} seeds {}", reached[mark], kMarkNames[mark]).c_str());
  }
  std::puts(base::format("{} seeds from {}: {} failed", ran, first, failed).c_str());
  return failed == 0 ? 0 : 1;
}

}  // namespace
}  // namespace weft::sim

// NOLINTNEXTLINE(readability-identifier-naming): AddressSanitizer's hook
extern "C" void __asan_on_error() { std::fputs(weft::sim::crashMessage.data(), stderr); }

int main(int argc, char** argv) {
  using namespace weft::sim;
  const bool collNet = argc > 1 && std::string_view(argv[1]) == "collnet";
  const bool oneSided = argc > 1 && std::string_view(argv[1]) == "one-sided";
  const std::optional<Options> options =
      parse(std::span(argv, static_cast<size_t>(argc)).subspan(collNet || oneSided ? 2 : 1));
  if (!options) {
    const bool asked = argc == 2 && std::string_view(argv[1]) == "--help";
    std::fputs(kUsage, asked ? stdout : stderr);
    return asked ? 0 : 2;
  }
  if (oneSided) return simulate<one_sided::Simulation, one_sided::drawPlan>(*options);
  return collNet ? simulate<GroupSimulation, drawGroupPlan>(*options) : simulate<Simulation, drawScenario>(*options);
}
