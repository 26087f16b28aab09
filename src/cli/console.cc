#include "cli/console.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <mutex>

#include "base/log.h"
#include "base/try.h"
#include "cli/environment.h"

namespace weft::cli {
namespace {

// One write per line, so that the lines of several ranks do not mix.
bool writeLine(FILE* stream, std::string line) {
  line += '\n';
  return std::fwrite(line.data(), 1, line.size(), stream) == line.size() && std::fflush(stream) == 0;
}

void showWarnings(base::LogLevel level, const char* line) {
  if (level == base::LogLevel::Warn) printWarning(line);
}

void showAllLines(base::LogLevel level, const char* line) {
  level == base::LogLevel::Warn ? printWarning(line) : printNote(line);
}

std::mutex keptLinesMutex;
std::vector<std::string> keptLines;

void keepWarning(base::LogLevel level, const char* line) {
  const std::scoped_lock lock(keptLinesMutex);
  if (level == base::LogLevel::Warn && std::count(keptLines.begin(), keptLines.end(), line) == 0)
    keptLines.emplace_back(line);
}

}  // namespace

std::string styled(std::string_view text, Style style, FILE* destination) {
  const bool colour = isatty(fileno(destination)) != 0 && variable("NO_COLOR").empty() && variable("TERM") != "dumb";
  return colour ? base::format("\033[{}m{}\033[0m", static_cast<int>(style), text) : std::string(text);
}

std::string wrapped(std::string_view text, size_t indent) {
  constexpr size_t kLineWidth = 100;
  std::vector<std::string> lines;
  for (const std::string_view word : base::split(text, ' ')) {
    if (lines.empty() || lines.back().size() + 1 + word.size() > kLineWidth) {
      lines.emplace_back(indent, ' ');
    } else {
      lines.back() += ' ';
    }
    lines.back() += word;
  }
  return base::join(lines, "\n");
}

Result<void> printLine(std::string_view line) {
  if (writeLine(stdout, std::string(line))) return {};
  return fail(Status::SystemError, "cannot write to standard output: {}", base::explainErrno(errno));
}

void printNote(std::string_view message) { writeLine(stderr, base::format("weft: {}", message)); }

void printWarning(std::string_view message) {
  printNote(base::format("{} {}", styled("warning:", Style::Yellow, stderr), message));
}

void printError(std::string_view message) {
  printNote(base::format("{} {}", styled("error:", Style::Red, stderr), message));
}

void showLog(bool verbose) { base::setLogSink(verbose ? showAllLines : showWarnings); }

void keepWarnings() { base::setLogSink(keepWarning); }

std::vector<std::string> keptWarnings() {
  const std::scoped_lock lock(keptLinesMutex);
  return keptLines;
}

}  // namespace weft::cli
