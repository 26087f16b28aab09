#include "cli/net/plugin_log.h"

#include <array>
#include <cstdarg>
#include <cstdio>
#include <mutex>

#include "base/text.h"
#include "cli/console.h"
#include "cli/environment.h"

namespace weft::cli {
namespace {

struct LogState {
  std::string prefix;
  bool showWarnings = false;
  bool showInfo = false;
  std::mutex mutex;
  std::string lastWarning;
};

// Never destroyed, since a plugin may log while the process exits.
LogState& logState() {
  static auto* const state = new LogState;
  return *state;
}

void logLine(nccl::LogLevel level, unsigned long /*subsystems*/, const char* /*file*/, int /*line*/, const char* format,
             ...) {
  LogState& state = logState();
  const bool warning = level == nccl::LogLevel::Warn || level == nccl::LogLevel::Abort;
  if (!warning && !(state.showInfo && level == nccl::LogLevel::Info)) return;
  std::array<char, 4096> text{};
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(text.data(), text.size(), format, arguments);
  va_end(arguments);
  if (warning) {
    const std::scoped_lock lock(state.mutex);
    state.lastWarning = base::trim(text.data());
  }
  if (warning && !state.showWarnings) return;
  const std::string label = warning ? styled("WARN", Style::Yellow, stderr) : "INFO";
  printNote(base::format("{}: {} {}", state.prefix, label, base::trim(text.data())));
}

nccl::Logger configureLogger(std::string prefix, bool showWarnings, bool showInfo) {
  LogState& state = logState();
  state.prefix = std::move(prefix);
  state.showWarnings = showWarnings;
  state.showInfo = showInfo;
  return logLine;
}

}  // namespace

nccl::Logger makePluginLogger(int rank, bool verbose) {
  return configureLogger(base::format("rank {}", rank), true, verbose);
}

nccl::Logger makeKeepingLogger(bool verbose) { return configureLogger(hostName(), verbose, verbose); }

std::string lastPluginWarning() {
  const std::scoped_lock lock(logState().mutex);
  return logState().lastWarning;
}

}  // namespace weft::cli
