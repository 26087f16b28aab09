#include "functional/harness/check.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <ctime>

namespace weft::functional {
namespace {

int outputRank = 0;
bool strict = false;
const Seconds programStart = now();

// One write for each line, since the ranks of a case share their output.
void writeLine(std::string line) {
  line += '\n';
  if (write(STDOUT_FILENO, line.data(), line.size()) < 0) _exit(1);
}

}  // namespace

void append(std::string& line, std::string_view piece) { line += piece; }

void append(std::string& line, nccl::Result result) {
  static constexpr std::array kNames = {"Success",         "UnhandledCudaError", "SystemError", "InternalError",
                                        "InvalidArgument", "InvalidUsage",       "RemoteError", "InProgress"};
  const auto code = static_cast<size_t>(result);
  line += code < kNames.size() ? kNames[code] : std::to_string(code);
}

void append(std::string& line, double number) {
  std::array<char, 32> digits{};
  std::snprintf(digits.data(), digits.size(), "%.3f", number);
  line += digits.data();
}

void setOutputRank(int rank) { outputRank = rank; }

void trace(std::string_view line) { writeLine(text("    ", now() - programStart, " rank ", outputRank, ": ", line)); }

void note(std::string_view line) { writeLine(text(kNoteMark, "rank ", outputRank, ": ", line)); }

void skip(std::string_view why) {
  note(why);
  _exit(kSkippedStatus);
}

void fail(std::string_view why, Place place) {
  trace(text("FAILED at ", place.file, ":", place.line, ": ", why));
  _exit(1);
}

void failIfAlone(std::string_view why, Place place) {
  trace(text("FAILED at ", place.file, ":", place.line, ": ", why));
  _exit(kRunAloneStatus);
}

void checkPromise(std::string_view what, double measured, double promised, std::string_view unit, Place place) {
  note(text(what, ": ", measured, " ", unit));
  if (onSoftRoce()) return;
  const double generous = std::max(10 * promised, unit == "s" ? 5.0 : 0.0);
  if (measured > (strict ? promised : generous)) fail(text(what, " should be at most ", promised, " ", unit), place);
}

void holdToPromisesStrictly() { strict = true; }

bool isStrict() { return strict; }

bool onSoftRoce() { return std::getenv("SOFT_ROCE_GUEST") != nullptr; }

Seconds now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
}

void sleepFor(Seconds span) {
  const auto nanoseconds = static_cast<long>(span * 1e9);
  timespec left{.tv_sec = nanoseconds / 1'000'000'000, .tv_nsec = nanoseconds % 1'000'000'000};
  while (nanosleep(&left, &left) != 0 && errno == EINTR) continue;
}

void Pacer::step(bool moved) {
  static constexpr int kEagerSteps = 8;
  if (moved) {
    lastMove_ = now();
    idleSteps_ = 0;
    return;
  }
  if (++idleSteps_ <= kEagerSteps) return;
  const Seconds stuck = now() - lastMove_;
  if (stuck > kPatience) fail(text("gave up waiting for ", awaited_), place_);
  sleepFor(std::clamp(stuck / 8, 20e-6, stuck < 2 ? 2e-3 : 20e-3));
}

}  // namespace weft::functional
