#include "cli/stats/stats.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include "base/try.h"
#include "cli/console.h"
#include "cli/environment.h"
#include "cli/json.h"
#include "cli/stats/exporter.h"
#include "cli/stats/gathering.h"
#include "cli/stats/process_scan.h"

namespace weft::cli {
namespace {

// Replaces what the terminal shows. What would scroll the top away is left out.
std::string asScreen(std::vector<std::string> lines, Seconds interval) {
  lines.insert(lines.begin(),
               base::format("weft stats on {}, every {:g} s. Ctrl-C ends it.", hostName(), interval.count()));
  lines.insert(lines.begin() + 1, "");
  winsize window{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_row > 2 && lines.size() >= window.ws_row) {
    const size_t kept = window.ws_row - 2U;
    lines[kept] = base::format("... and {} more lines; --pid shows one process", lines.size() - kept);
    lines.resize(kept + 1);
  }
  // Long lines are cut, not wrapped, and each is cleared as it is replaced, which does not flicker.
  return "\033[H\033[?7l" + base::join(lines, "\033[K\n") + "\033[?7h\033[J";
}

Result<void> show(const StatsReport& report, const StatsOptions& options) {
  const bool onScreen = options.watch && !options.json && isatty(STDOUT_FILENO) != 0 && variable("TERM") != "dumb";
  if (!onScreen) {
    for (const std::string& warning : report.warnings) printWarning(warning);
  }
  if (options.prometheus) return printLine(toPrometheus(report));
  if (options.json) return printLine(toJson(report, options.watch));
  std::vector<std::string> lines = tabulate(report);
  if (onScreen) {
    lines.insert(lines.end(), report.warnings.begin(), report.warnings.end());
    return printLine(asScreen(std::move(lines), options.intervalOrDefault()));
  }
  if (options.watch) lines.emplace_back();
  return printLine(base::join(lines, "\n"));
}

Result<void> showVerdicts(const StatsOptions& options) {
  const std::optional<Observations> seen = WEFT_TRY(gatherObservations(options));
  if (!seen) return {};
  const JobReport report = judgeJobs(*seen, options.hungAfter.count());
  for (const std::string& warning : report.warnings) printWarning(warning);
  return printLine(options.json ? toJson(report) : base::join(tabulate(report), "\n"));
}

}  // namespace

Result<void> run(const StatsOptions& options) {
  if (options.listen) return serveMetrics(*options.listen);
  if (options.job) return showVerdicts(options);
  StatsReport report = WEFT_TRY(scanProcesses(options.pid));
  if (!options.watch && (options.prometheus || report.processes.empty())) return show(report, options);
  do {
    report = WEFT_TRY(scanAgainAfter(options.intervalOrDefault(), report, options.pid));
    WEFT_TRY(show(report, options));
  } while (options.watch);
  return {};
}

}  // namespace weft::cli
