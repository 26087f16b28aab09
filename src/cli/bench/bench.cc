#include "cli/bench/bench.h"

#include "base/try.h"
#include "cli/bench/collective/values.h"
#include "cli/bench/local_aggregators.h"
#include "cli/bench/own_traffic.h"
#include "cli/bench/setup.h"
#include "cli/console.h"
#include "cli/environment.h"
#include "cli/json.h"
#include "cli/launch/launch.h"
#include "cli/nccl_conf.h"
#include "cli/net/plugin_log.h"
#include "cli/net/plugin_path.h"
#include "cli/numbers.h"

namespace weft::cli {
namespace {

// The options that must be the same on all ranks.
std::string describePlan(const BenchOptions& options, size_t plugins) {
  std::vector<std::string> sizes(options.sizes.size());
  std::transform(options.sizes.begin(), options.sizes.end(), sizes.begin(), formatSize);
  return base::format("sizes {}; {} of {}; {} in flight; {} x {} s; {} plugin(s)", base::join(sizes),
                      nameOf(options.operation), nameOf(options.pass.values), options.pass.inFlight,
                      options.repetitions, options.pass.time.count(), plugins);
}

void summarise(Series& series, const Series& reference) {
  series.median = median(series.samples);
  series.ratio = series.median / reference.median;
}

size_t aggregatorsListed() { return base::split(variable("WEFT_AGGREGATORS"), ',').size(); }

// One rank's part. All ranks take the same steps and get all results; rank 0 prints them.
class Bench {
 public:
  Bench(const BenchOptions& options, RankGroup& group)
      : options_(options), group_(group), report_{options}, setup_(group, report_) {}

  Result<void> run(const std::vector<std::string>& plugins) {
    WEFT_TRY(group_.agreeOn("options", describePlan(options_, plugins.size())));
    WEFT_TRY(checkValues());
    report_.hosts = WEFT_TRY(group_.allGather(hostName()));
    if (options_.wants(Method::Aggregators)) report_.aggregators = aggregatorsListed();
    WEFT_TRY(setup_.connect(plugins));
    WEFT_TRY(show(tableHeading(report_)));
    for (const size_t bytes : options_.sizes) WEFT_TRY(measureSize(usableSize(bytes)));
    if (group_.rank() == 0 && options_.largestSize() > kLargestNeverPacked) report_.traffic = readOwnTraffic();
    if (report_.traffic.packed.bytes > 0) WEFT_TRY(show("\n" + describePacking(report_.traffic)));
    return options_.json && group_.rank() == 0 ? printLine(toJson(report_))
                                               : show("\n" + styled("Data checked: no errors.", Style::Green));
  }

 private:
  static constexpr size_t kLargestNeverPacked = size_t{32} * 1024;

  [[nodiscard]] Result<void> checkValues() const {
    const bool sums = options_.operation == Operation::AllReduce || options_.operation == Operation::ReduceScatter;
    if (!sums || options_.pass.values != pack::Values::Bf16 || group_.size() <= kMostRanksSummingBf16) return {};
    return fail(Status::InvalidUsage, "sums of bf16 can be checked on at most {} ranks; use --values fp32",
                kMostRanksSummingBf16);
  }

  [[nodiscard]] size_t usableSize(size_t bytes) const {
    if (options_.operation == Operation::Send) return bytes;
    return Workload::fit(options_, group_.rank(), group_.size(), bytes).bytes();
  }

  // Candidates take turns within each repetition, so that a change in the machine's load hits all alike.
  Result<void> measureSize(size_t bytes) {
    std::vector<BenchRow> rows;
    rows.reserve(report_.candidates.size());
    for (size_t candidate = 0; candidate < report_.candidates.size(); ++candidate) rows.push_back({bytes, candidate});
    for (int repetition = 0; repetition < options_.repetitions; ++repetition) {
      for (BenchRow& row : rows) {
        WEFT_TRY(addSample(row, &Candidate::latency, row.latencyUs));
        WEFT_TRY(addSample(row, &Candidate::bandwidth, row.bandwidthGbit));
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

  Result<void> addSample(const BenchRow& row, Result<double> (Candidate::*measure)(size_t), Series& series) {
    const std::string context =
        base::format("{}, {} of {}", report_.labelOf(row.candidate), nameOf(options_.operation), formatSize(row.bytes));
    series.samples.push_back(WEFT_TRY(withContext(context, (setup_.candidate(row.candidate).*measure)(row.bytes))));
    if (report_.candidates[row.candidate].method != Method::Aggregators) return {};
    // The plugin warns whenever a group has to go on without some aggregator.
    const std::string loss = lastPluginWarning("The group goes on with");
    if (loss.empty()) return {};
    return fail(Status::RemoteError, "{}: no result, since not all aggregators took part: {}", context, loss);
  }

  [[nodiscard]] Result<void> show(const std::string& tableLines) const {
    return group_.rank() == 0 && !options_.json ? printLine(tableLines) : Result<void>();
  }

  const BenchOptions& options_;
  RankGroup& group_;
  BenchReport report_;
  BenchSetup setup_;
};

Result<int> aggregatorsToStart(const BenchOptions& options, bool withWeft) {
  const bool local = std::holds_alternative<LocalJob>(WEFT_TRY(findPlacement(options.launch, variable)));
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
  applyNcclConf();
  const std::vector<std::string> plugins = WEFT_TRY(choosePlugins(options.plugins, !options.withoutWeft));
  const int toStart = WEFT_TRY(aggregatorsToStart(options, std::any_of(plugins.begin(), plugins.end(), isOwnPlugin)));
  raiseDescriptorLimit();
  std::vector<std::unique_ptr<ChildProcess>> aggregators;
  if (toStart > 0) aggregators = WEFT_TRY(startLocalAggregators(toStart, options.verbose, options.launch.timeout));
  return launch(options.launch, [&](RankGroup& group) -> Result<void> {
    Bench bench(options, group);
    // Abort while the comms are still open, or the other ranks would report a closed comm instead of the cause.
    if (const auto result = bench.run(plugins); !result) return failure(group.abort(result.error()));
    return {};
  });
}

}  // namespace weft::cli
