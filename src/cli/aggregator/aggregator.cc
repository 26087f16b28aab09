#include "cli/aggregator/aggregator.h"

#include <csignal>

#include "base/log.h"
#include "base/try.h"
#include "cli/console.h"
#include "cli/environment.h"
#include "cli/json.h"

namespace weft::cli {
namespace {

// Call before any thread exists. A signal that comes during start-up then stays pending until sigwait.
sigset_t blockStopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  static_cast<void>(std::signal(SIGINT, SIG_DFL));  // a shell starts its background jobs with it ignored
  return signals;
}

}  // namespace

Result<void> run(const AggregatorOptions& options) {
  const sigset_t stopSignals = blockStopSignals();
  raiseDescriptorLimit();
  showLog(options.verbose);
  const auto aggregator = WEFT_TRY(plugin::startAggregator(options.service, base::currentEnvironment()));

  const std::string status = base::format("{}{}", kListeningOn, aggregator->address().text());
  WEFT_TRY(printLine(options.json ? toJsonLine(*aggregator, status)
                                  : base::format("weft aggregator: {}\n{}", status, aggregator->summary())));
  int received = 0;
  sigwait(&stopSignals, &received);
  base::info("stopping on {}", received == SIGINT ? "SIGINT" : "SIGTERM");
  return {};
}

}  // namespace weft::cli
