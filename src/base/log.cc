#include "base/log.h"

#include <atomic>

#include "base/quiet_log.h"

namespace weft::base {
namespace {
std::atomic<LogSink> currentSink{nullptr};
thread_local int quietLogs = 0;
}  // namespace

QuietLog::QuietLog() { ++quietLogs; }
QuietLog::~QuietLog() { --quietLogs; }

void setLogSink(LogSink sink) { currentSink.store(sink); }

void writeLog(LogLevel level, const std::string& line) {
  if (const LogSink sink = currentSink.load()) sink(quietLogs > 0 ? LogLevel::Info : level, line.c_str());
}

void warnPlainly(const char* line) {
  if (const LogSink sink = currentSink.load()) sink(LogLevel::Warn, line);
}

Status report(const Error& error) {
  writeLog(LogLevel::Warn, error.message);
  return error.status;
}

}  // namespace weft::base
