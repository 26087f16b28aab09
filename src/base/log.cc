#include "base/log.h"

#include <atomic>

namespace weft::base {
namespace {
std::atomic<LogSink> currentSink{nullptr};
}  // namespace

void setLogSink(LogSink sink) { currentSink.store(sink); }

void writeLog(LogLevel level, const std::string& line) {
  if (const LogSink sink = currentSink.load()) sink(level, line.c_str());
}

void warnPlainly(const char* line) {
  if (const LogSink sink = currentSink.load()) sink(LogLevel::Warn, line);
}

Status report(const Error& error) {
  writeLog(LogLevel::Warn, error.message);
  return error.status;
}

}  // namespace weft::base
