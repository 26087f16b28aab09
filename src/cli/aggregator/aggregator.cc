#include "cli/aggregator/aggregator.h"

#include <csignal>

#include "base/log.h"
#include "base/try.h"
#include "cli/console.h"
#include "cli/environment.h"
#include "cli/json.h"
#include "cli/transport_name.h"
#include "plugin/aggregator_probe.h"

namespace weft::cli {
namespace {

// Call before any thread exists. A signal that comes during start-up then stays pending until sigwait.
sigset_t blockHandledSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, number);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  static_cast<void>(std::signal(SIGINT, SIG_DFL));  // a shell starts its background jobs with it ignored
  return signals;
}

void reloadTokens(plugin::Aggregator& aggregator) {
  if (const Result<size_t> valid = aggregator.reloadTokens()) {
    printNote(
        base::format("SIGHUP: reloaded the token file; {} valid", *valid == 1 ? "one token is" : "two tokens are"));
  } else {
    printWarning("SIGHUP: the tokens stay as they were: " + valid.error().message);
  }
}

// A second request to stop ends it.
void drainGroups(plugin::Aggregator& aggregator, const sigset_t& signals) {
  constexpr timespec kPause{.tv_sec = 0, .tv_nsec = 5'000'000};
  if (const size_t groups = aggregator.drain(); groups > 0) base::info("draining; groups left: {}", groups);
  while (!aggregator.drained()) {
    const int received = sigtimedwait(&signals, nullptr, &kPause);
    if (received == SIGTERM || received == SIGINT) return;
  }
}

Result<void> serve(const AggregatorOptions& options) {
  const sigset_t signals = blockHandledSignals();
  showLog(options.verbose);
  const auto aggregator = WEFT_TRY(plugin::startAggregator(options.service, base::currentEnvironment()));

  const std::string status = base::format("{}{}", kListeningOn, aggregator->address().text());
  WEFT_TRY(printLine(options.json
                         ? toJsonLine(*aggregator, status)
                         : base::format("weft aggregator: {}\n{}", status, aggregator->summary(describeTransport))));
  int received = 0;
  while (sigwait(&signals, &received) == 0 && received == SIGHUP) reloadTokens(*aggregator);
  base::info("stopping on {}", received == SIGINT ? "SIGINT" : "SIGTERM");
  drainGroups(*aggregator, signals);
  return {};
}

Result<void> probe(const AggregatorOptions& options) {
  base::Settings settings = WEFT_TRY(base::readSettings(base::currentEnvironment()));
  settings.aggregators = options.probed;
  const std::vector<plugin::AggregatorHealth> all = plugin::probeAggregators(settings, "");
  if (options.json) WEFT_TRY(printLine(toJson(all)));
  size_t failed = 0;
  for (const auto& [name, state, detail] : all) {
    if (!options.json) WEFT_TRY(printLine(base::format("{}: {}: {}", name, plugin::nameOf(state), detail)));
    failed += state == plugin::AggregatorHealth::State::Serving ? 0 : 1;
  }
  if (failed > 0) return fail(Status::RemoteError, "{} of {} cannot be used", failed, all.size());
  return {};
}

}  // namespace

Result<void> run(const AggregatorOptions& options) {
  raiseDescriptorLimit();
  return options.probed.empty() ? serve(options) : probe(options);
}

}  // namespace weft::cli
