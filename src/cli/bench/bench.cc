#include "cli/bench/bench.h"

#include <algorithm>

#include "base/try.h"
#include "cli/bench/collective/workload.h"
#include "cli/bench/lineup.h"
#include "cli/bench/local_aggregators.h"
#include "cli/bench/table.h"
#include "cli/console.h"
#include "cli/environment.h"
#include "cli/json.h"
#include "cli/launch/launch.h"
#include "cli/net/plugin_path.h"
#include "cli/numbers.h"

namespace weft::cli {
namespace {

// What all ranks must have been asked for.
std::string describePlan(const BenchOptions& options, size_t plugins) {
  std::vector<std::string> sizes(options.sizes.size());
  std::transform(options.sizes.begin(), options.sizes.end(), sizes.begin(), formatSize);
  return base::format("sizes {}; {}; {} in flight; {} x {} s; {} plugin(s)", base::join(sizes),
                      nameOf(options.operation), options.pace.inFlight, options.repetitions, options.pace.time.count(),
                      plugins);
}

void summarise(Series& series, const Series& reference) {
  series.median = median(series.samples);
  series.ratio = series.median / reference.median;
}

size_t aggregatorsListed() { return base::split(variable("WEFT_AGGREGATORS"), ',').size(); }

// One rank's part. All ranks take the same steps and learn all figures; rank 0 prints them.
class Bench {
 public:
  Bench(const BenchOptions& options, Group& group)
      : options_(options), group_(group), report_{options}, lineup_(group, report_) {}

  Result<void> run(const std::vector<std::string>& plugins) {
    WEFT_TRY(group_.agreeOn("options", describePlan(options_, plugins.size())));
    report_.hosts = WEFT_TRY(group_.allGather(hostName()));
    if (options_.wants(Method::Aggregators)) report_.aggregators = aggregatorsListed();
    WEFT_TRY(lineup_.assemble(plugins));
    WEFT_TRY(show(tableHeading(report_)));
    for (const size_t bytes : options_.sizes) WEFT_TRY(measureSize(usableSize(bytes)));
    return options_.json && group_.rank() == 0 ? printLine(toJson(report_)) : show(tableFooter());
  }

 private:
  [[nodiscard]] size_t usableSize(size_t bytes) const {
    if (options_.operation == Operation::Send) return bytes;
    return Workload::fit(options_.operation, group_.rank(), group_.size(), bytes).bytes();
  }

  // Contenders take turns within each repetition, so that a change in the machine's load hits all alike.
  Result<void> measureSize(size_t bytes) {
    std::vector<BenchRow> rows;
    rows.reserve(report_.contenders.size());
    for (size_t contender = 0; contender < report_.contenders.size(); ++contender) rows.push_back({bytes, contender});
    for (int repetition = 0; repetition < options_.repetitions; ++repetition) {
      for (BenchRow& row : rows) {
        WEFT_TRY(addSample(row, &Contender::latency, row.latencyUs));
        WEFT_TRY(addSample(row, &Contender::bandwidth, row.bandwidthGbit));
      }
    }
    for (BenchRow& row : rows) {
      summarise(row.latencyUs, rows.front().latencyUs);
      summarise(row.bandwidthGbit, rows.front().bandwidthGbit);
      WEFT_TRY(show(tableRow(report_, row)));
      report_.rows.push_back(row);
    }
    return {};
  }

  Result<void> addSample(const BenchRow& row, Result<double> (Contender::*measure)(size_t), Series& series) {
    const Result<double> figure = (lineup_.contender(row.contender).*measure)(row.bytes);
    if (!figure) {
      return fail(figure.error().status, "{}, {} of {}: {}", report_.labelOf(row.contender), nameOf(options_.operation),
                  formatSize(row.bytes), figure.error().message);
    }
    series.samples.push_back(*figure);
    return {};
  }

  [[nodiscard]] Result<void> show(const std::string& tableLines) const {
    return group_.rank() == 0 && !options_.json ? printLine(tableLines) : Result<void>();
  }

  const BenchOptions& options_;
  Group& group_;
  BenchReport report_;
  Lineup lineup_;
};

// How many this process has to start.
Result<int> aggregatorsToStart(const BenchOptions& options, bool withWeft) {
  const bool local = WEFT_TRY(startsLocalRanks(options.launch));
  if (options.aggregators && !local) {
    return fail(Status::InvalidUsage,
                "--aggregators is for local ranks; across hosts, start `weft aggregator` and set WEFT_AGGREGATORS");
  }
  if (!options.wants(Method::Aggregators) || !withWeft) return 0;
  if (options.aggregators) return *options.aggregators;
  if (aggregatorsListed() > 0) return 0;
  if (local) return BenchOptions::kDefaultAggregators;
  if (options.methods.empty()) return 0;
  return fail(Status::InvalidUsage, "the method 'aggregators' needs WEFT_AGGREGATORS=HOST:PORT,... on every rank");
}

}  // namespace

Result<void> run(const BenchOptions& options) {
  const std::vector<std::string> plugins = WEFT_TRY(choosePlugins(options.plugins, !options.withoutWeft));
  const int toStart = WEFT_TRY(aggregatorsToStart(options, std::any_of(plugins.begin(), plugins.end(), isOwnPlugin)));
  raiseDescriptorLimit();
  LocalAggregators aggregators;
  if (toStart > 0) WEFT_TRY(aggregators.start(toStart, options.verbose, options.launch.timeout));
  return launch(options.launch, [&](Group& group) -> Result<void> {
    Bench bench(options, group);
    // The others must hear the cause before the comms close, or they would report only the closing.
    if (const auto result = bench.run(plugins); !result) return failure(group.abort(result.error()));
    return {};
  });
}

}  // namespace weft::cli
