#include "cli/net/plugin_log.h"

#include <array>
#include <atomic>
#include <cstdarg>
#include <cstdio>
#include <deque>
#include <mutex>

#include "base/text.h"
#include "cli/console.h"

namespace weft::cli {
namespace {

constexpr size_t kWarningsKept = 32;

struct LogState {
  std::string prefix;
  std::atomic<PluginLog> shown = PluginLog::Nothing;
  std::mutex mutex;
  std::deque<std::string> warnings;  // newest first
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
  if (!warning && !(state.shown == PluginLog::WarningsAndInfo && level == nccl::LogLevel::Info)) return;
  std::array<char, 4096> text{};
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(text.data(), text.size(), format, arguments);
  va_end(arguments);
  {
    const std::scoped_lock lock(state.mutex);
    if (warning) state.warnings.emplace_front(base::trim(text.data()));
    if (state.warnings.size() > kWarningsKept) state.warnings.pop_back();
    if (state.shown == PluginLog::Nothing) return;
  }
  const std::string label = warning ? styled("WARN", Style::Yellow, stderr) : "INFO";
  printNote(base::format("{}: {} {}", state.prefix, label, base::trim(text.data())));
}

}  // namespace

nccl::Logger makePluginLogger(std::string prefix, PluginLog shown) {
  logState().prefix = std::move(prefix);
  logState().shown = shown;
  return logLine;
}

std::vector<std::string> showPluginLog(PluginLog shown) {
  LogState& state = logState();
  const std::scoped_lock lock(state.mutex);
  if (state.shown.exchange(shown) != PluginLog::Nothing) return {};
  return {state.warnings.rbegin(), state.warnings.rend()};
}

std::string lastPluginWarning(std::string_view word) {
  const std::scoped_lock lock(logState().mutex);
  for (const std::string& warning : logState().warnings) {
    if (warning.find(word) != std::string::npos) return warning;
  }
  return {};
}

std::string lastPluginWarningWithout(std::string_view word) {
  const std::scoped_lock lock(logState().mutex);
  for (const std::string& warning : logState().warnings) {
    if (warning.find(word) == std::string::npos) return warning;
  }
  return {};
}

}  // namespace weft::cli
