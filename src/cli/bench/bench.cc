#include "cli/bench/bench.h"

#include <algorithm>
#include <cstdlib>

#include "cli/bench/pair.h"
#include "cli/bench/report.h"
#include "cli/bench/table.h"
#include "cli/console.h"
#include "cli/environment.h"
#include "cli/json.h"
#include "cli/launch/launch.h"
#include "cli/net/memory.h"
#include "cli/net/plugin_log.h"
#include "cli/net/plugin_path.h"
#include "cli/numbers.h"
#include "cli/try.h"

namespace weft::cli {
namespace {

// What all ranks must have been asked for.
std::string describePlan(const BenchOptions& options, size_t plugins) {
  std::vector<std::string> sizes(options.sizes.size());
  std::transform(options.sizes.begin(), options.sizes.end(), sizes.begin(), formatSize);
  return base::format("sizes {}; {} in flight; {} x {} s; {} plugin(s)", base::join(sizes), options.inFlight,
                      options.repetitions, options.time.count(), plugins);
}

void summarise(Series& series, const Series& reference) {
  series.median = median(series.samples);
  series.ratio = series.median / reference.median;
}

// One rank's part. All ranks take the same steps and learn all figures; rank 0 prints them.
class Bench {
 public:
  Bench(const BenchOptions& options, Group& group)
      : options_(options), group_(group), partner_(partnerOf(group.rank(), group.size())), report_{options} {}

  Result<void> run(const std::vector<std::string>& plugins) {
    WEFT_TRY(agreeOn(describePlan(options_, plugins.size())));
    report_.hosts = WEFT_TRY(group_.allGather(hostName()));
    if (partner_) memory_ = WEFT_TRY(Memory::allocate(Pair::memoryNeeded(options_)));
    const nccl::Logger logger = makePluginLogger(group_.rank(), options_.verbose);
    for (const std::string& path : plugins) WEFT_TRY(addContender(path, logger));
    WEFT_TRY(show(tableHeading(report_)));
    for (const size_t bytes : options_.sizes) WEFT_TRY(measureSize(bytes));
    return options_.json && group_.rank() == 0 ? printLine(toJson(report_)) : show(tableFooter());
  }

 private:
  struct Contender {
    std::unique_ptr<NetPlugin> plugin;
    std::unique_ptr<Connection> connection;  // null on a rank without a partner
  };

  Result<void> agreeOn(const std::string& plan) {
    const std::vector<std::string> plans = WEFT_TRY(group_.allGather(plan));
    if (plans.front() == plan) return {};
    return fail(Status::InvalidUsage, "its options ({}) differ from rank 0's ({})", plan,
                base::printable(plans.front()));
  }

  Result<void> addContender(const std::string& path, nccl::Logger logger) {
    Contender& contender = contenders_.emplace_back();
    contender.plugin = WEFT_TRY(NetPlugin::load(path, logger));
    const auto started = start(contender);
    if (!started) return fail(started.error().status, "{}: {}", contender.plugin->info().name, started.error().message);
    return {};
  }

  Result<void> start(Contender& contender) {
    const DeviceInfo device = WEFT_TRY(contender.plugin->device(options_.device));
    report_.plugins.push_back({contender.plugin->info(), device});
    ListenHandle handle{};
    if (partner_) {
      contender.connection = std::make_unique<Connection>(*contender.plugin, group_, memory_.bytes());
      handle = WEFT_TRY(contender.connection->listen(options_.device));
    }
    const std::vector<std::string> handles = WEFT_TRY(group_.allGather({handle.data(), handle.size()}));
    if (!partner_) return {};
    handles[static_cast<size_t>(*partner_)].copy(handle.data(), handle.size());
    return contender.connection->connect(options_.device, handle);
  }

  // Plugins take turns within each repetition, so that a change in the machine's load hits all alike.
  Result<void> measureSize(size_t bytes) {
    std::vector<BenchRow> rows;
    for (size_t plugin = 0; plugin < contenders_.size(); ++plugin) rows.push_back({bytes, plugin});
    for (int repetition = 0; repetition < options_.repetitions; ++repetition) {
      for (BenchRow& row : rows) {
        WEFT_TRY(addSample(row, &Pair::latency, row.latencyUs));
        WEFT_TRY(addSample(row, &Pair::bandwidth, row.bandwidthGbit));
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

  Result<void> addSample(const BenchRow& row, Result<Pair::Figure> (Pair::*measure)(size_t), Series& series) {
    const Contender& contender = contenders_[row.plugin];
    std::string own;
    if (partner_) {
      const uint64_t seed = ++samplesTaken_ * kMaxRanks + static_cast<uint64_t>(std::min(group_.rank(), *partner_));
      Pair pair(*contender.connection, memory_.bytes(), options_, group_.rank() < *partner_, seed);
      const Result<Pair::Figure> figure = (pair.*measure)(row.bytes);
      if (!figure) {
        return fail(figure.error().status, "{}, messages of {} with rank {} on {}: {}", contender.plugin->info().name,
                    formatSize(row.bytes), *partner_, report_.hosts[static_cast<size_t>(*partner_)],
                    figure.error().message);
      }
      if (const Pair::Figure value = *figure) own = base::format("{}", *value);
    }
    const std::vector<std::string> texts = WEFT_TRY(group_.allGather(own));
    std::vector<double> figures;
    for (const std::string& text : texts) {
      if (!text.empty()) figures.push_back(std::strtod(text.c_str(), nullptr));
    }
    series.samples.push_back(mean(figures));
    return {};
  }

  [[nodiscard]] Result<void> show(const std::string& tableLines) const {
    return group_.rank() == 0 && !options_.json ? printLine(tableLines) : Result<void>();
  }

  const BenchOptions& options_;
  Group& group_;
  std::optional<int> partner_;
  BenchReport report_;
  Memory memory_;
  std::vector<Contender> contenders_;
  uint64_t samplesTaken_ = 0;
};

}  // namespace

Result<void> run(const BenchOptions& options) {
  const std::vector<std::string> plugins = WEFT_TRY(choosePlugins(options.plugins, !options.withoutWeft));
  return launch(options.launch, [&](Group& group) -> Result<void> {
    Bench bench(options, group);
    // The others must hear the cause before the comms close, or they would report only the closing.
    if (const auto result = bench.run(plugins); !result) return failure(group.abort(result.error()));
    return {};
  });
}

}  // namespace weft::cli
