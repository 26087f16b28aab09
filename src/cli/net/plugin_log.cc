#include "cli/net/plugin_log.h"

#include <array>
#include <cstdarg>
#include <cstdio>

#include "base/text.h"
#include "cli/console.h"

namespace weft::cli {
namespace {

int ownRank = 0;
bool showInfo = false;

void logLine(nccl::LogLevel level, unsigned long /*subsystems*/, const char* /*file*/, int /*line*/, const char* format,
             ...) {
  const bool warning = level == nccl::LogLevel::Warn || level == nccl::LogLevel::Abort;
  if (!warning && !(showInfo && level == nccl::LogLevel::Info)) return;
  std::array<char, 4096> text{};
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(text.data(), text.size(), format, arguments);
  va_end(arguments);
  const std::string label = warning ? styled("WARN", Style::Yellow, stderr) : "INFO";
  printNote(base::format("rank {}: {} {}", ownRank, label, base::trim(text.data())));
}

}  // namespace

nccl::Logger makePluginLogger(int rank, bool verbose) {
  ownRank = rank;
  showInfo = verbose;
  return logLine;
}

}  // namespace weft::cli
