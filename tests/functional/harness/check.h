// Checks, output and waiting. A failed check ends its process at once, from any thread.
#pragma once

#include <string>
#include <string_view>
#include <type_traits>

#include "nccl/types.h"

namespace weft::functional {

using Seconds = double;

// Far more than any wait needs on a loaded machine, and less than the default peer timeout.
inline constexpr Seconds kPatience = 45;
// Starts the lines that are shown even when a case passes.
inline constexpr std::string_view kNoteMark = "    > ";

void append(std::string& line, std::string_view piece);
void append(std::string& line, nccl::Result result);
void append(std::string& line, double number);
template <class Integer>
requires std::is_integral_v<Integer>
void append(std::string& line, Integer number) { line += std::to_string(number); }

template <class... Pieces>
std::string text(const Pieces&... pieces) {
  std::string line;
  (append(line, pieces), ...);
  return line;
}

// As a default argument, the place of the call.
struct Place {
  explicit Place(const char* inFile = __builtin_FILE(), int atLine = __builtin_LINE()) : file(inFile), line(atLine) {}

  const char* file;
  int line;
};

// Names this process in its output.
void setOutputRank(int rank);
void trace(std::string_view line);
void note(std::string_view line);
// Ends a scenario that this machine cannot run. It is reported as skipped, never as passed.
[[noreturn]] void skip(std::string_view why);
inline constexpr int kSkippedStatus = 77;  // as automake expects
[[noreturn]] void fail(std::string_view why, Place place = Place());
// Fails a check of which rail carries what, or of how a fault is named. The other scenarios' load can spoil those, so
// this one is run again with the machine to itself, and that run decides. Never for bytes, errors or hangs.
[[noreturn]] void failIfAlone(std::string_view why, Place place = Place());
inline constexpr int kRunAloneStatus = 75;

template <class T>
void checkEqual(const T& actual, const std::type_identity_t<T>& expected, const char* what, Place place = Place()) {
  if (actual != expected) fail(text(what, " is ", actual, ", not ", expected), place);
}

#define CHECK(condition) ((condition) ? static_cast<void>(0) : ::weft::functional::fail("not true: " #condition))
#define CHECK_IF_ALONE(condition) \
  ((condition) ? static_cast<void>(0) : ::weft::functional::failIfAlone("not true: " #condition))
#define CHECK_EQ(actual, expected) ::weft::functional::checkEqual((actual), (expected), #actual)
#define CHECK_OK(call) ::weft::functional::checkEqual((call), ::weft::nccl::Result::Success, #call)

// Prints a figure that depends on the machine's speed. With --strict it fails above `promised`, and otherwise above
// ten times that, but no time fails under 5 s.
void checkPromise(std::string_view what, double measured, double promised, std::string_view unit = "s",
                  Place place = Place());
void holdToPromisesStrictly();
bool isStrict();
// In the guest of tests/verbs. Its processors stop whenever the host is busy, so times there mean nothing, and a rail
// may seem dead for a while.
bool onSoftRoce();

Seconds now();
void sleepFor(Seconds span);

// Paces a polling loop, so that many can share few cores, and fails it once it has been stuck for too long.
class Pacer {
 public:
  explicit Pacer(const char* awaited, Place place = Place()) : awaited_(awaited), place_(place) {}

  void step(bool moved);

 private:
  const char* awaited_;
  Place place_;
  Seconds lastMove_ = now();
  int idleSteps_ = 0;
};

// Returns how long it took.
template <class Condition>
Seconds waitFor(const char* awaited, Condition condition, Place place = Place()) {
  const Seconds start = now();
  for (Pacer pacer(awaited, place); !condition();) pacer.step(false);
  return now() - start;
}

template <class Action>
void repeatFor(Seconds span, Action action) {
  for (const Seconds end = now() + span; now() < end; sleepFor(0.001)) action();
}

}  // namespace weft::functional
