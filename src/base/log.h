// The log. Lines go to one process-wide sink, which under NCCL is NCCL's logger.
#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "base/text.h"
#include "weft/status.h"

namespace weft::base {

enum class LogLevel : uint8_t { Warn, Info };
using LogSink = void (*)(LogLevel level, const char* line);

// Without a sink, lines are dropped.
void setLogSink(LogSink sink);
void writeLog(LogLevel level, const std::string& line);
// A warning without formatting, which allocates nothing.
void warnPlainly(const char* line);

template <class... Args>
[[gnu::cold, gnu::noinline]] void warn(fmt::format_string<Args...> pattern, Args&&... arguments) {
  writeLog(LogLevel::Warn, base::format(pattern, std::forward<Args>(arguments)...));
}

template <class... Args>
void info(fmt::format_string<Args...> pattern, Args&&... arguments) {
  writeLog(LogLevel::Info, base::format(pattern, std::forward<Args>(arguments)...));
}

// Logs an error at the point where it turns into a bare Status.
[[gnu::cold]] Status report(const Error& error);

template <class... Args>
[[gnu::cold, gnu::noinline]] Status report(Status status, fmt::format_string<Args...> pattern, Args&&... arguments) {
  warn(pattern, std::forward<Args>(arguments)...);
  return status;
}

}  // namespace weft::base
