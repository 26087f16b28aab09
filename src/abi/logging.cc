#include "abi/logging.h"

#include <strings.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "base/log.h"
#include "plugin/network_name.h"

namespace weft::abi {
namespace {

constexpr const char* kSource = "weft";  // NCCL prints a file and a line with every warning
constexpr size_t kLongestLine = 2048;

std::atomic<nccl::Logger> ncclLogger{nullptr};
std::atomic<bool> printsWarnings{false};
// Hashes of the warnings that have been printed. It has no lock, because a forked child could inherit one that is held.
std::array<std::atomic<size_t>, 4096> printedWarnings{};

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

bool ncclHidesWarnings() {
  const std::string_view level = variable("NCCL_DEBUG");
  const auto is = [&](const char* name) { return strcasecmp(level.data(), name) == 0; };
  return is("") || is("VERSION");
}

// Once the table is full, warnings that are not in it are printed every time.
bool isFirstTime(std::string_view line) {
  const size_t hash = std::hash<std::string_view>()(line) | 1;
  for (size_t step = 0; step < printedWarnings.size(); ++step) {
    size_t found = 0;
    if (printedWarnings[(hash + step) % printedWarnings.size()].compare_exchange_strong(found, hash)) return true;
    if (found == hash) return false;
  }
  return true;
}

// In one write, so that the lines of ranks which share a terminal do not mix.
void print(const char* line) {
  utsname system{};
  uname(&system);
  std::array<char, kLongestLine> text{};
  const int length = std::snprintf(text.data(), text.size(), "%s:%d WARN NET/weft %s", system.nodename, getpid(), line);
  const size_t end = std::min(static_cast<size_t>(length), text.size() - 1);
  text[end] = '\n';
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, text.data(), end + 1);
}

void forward(base::LogLevel level, const char* line) {
  const bool warns = level == base::LogLevel::Warn;
  if (warns && printsWarnings && isFirstTime(line)) print(line);
  const nccl::Logger logger = ncclLogger.load();
  if (logger == nullptr) return;
  // NCCL filters even warnings by subsystem, and its default filter has INIT but not NET.
  logger(warns ? nccl::LogLevel::Warn : nccl::LogLevel::Info, warns ? nccl::kLogAll : nccl::kLogInit | nccl::kLogNet,
         kSource, 0, "NET/weft %s", line);
}

}  // namespace

void logTo(nccl::Logger logger) {
  // Decided once, as NCCL also reads NCCL_DEBUG only once.
  if (ncclLogger.exchange(logger) == nullptr) {
    printsWarnings = ncclHidesWarnings() && !plugin::asksForAnotherNetwork(variable("NCCL_NET"));
  }
  base::setLogSink(forward);
}

void warnOfException(const char* what) noexcept {
  std::array<char, kLongestLine> line{};
  static_cast<void>(std::snprintf(line.data(), line.size(), "a call failed: %s", what));
  forward(base::LogLevel::Warn, line.data());
}

}  // namespace weft::abi
