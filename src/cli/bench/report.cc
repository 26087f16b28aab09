#include "cli/bench/report.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "cli/console.h"
#include "cli/numbers.h"

namespace weft::cli {
namespace {

constexpr size_t kMaxHostsNamed = 4;

bool isCollective(const BenchReport& report) { return report.options.operation != Operation::Send; }
bool compares(const BenchReport& report) { return report.candidates.size() > 1; }
std::string_view candidateTitle(const BenchReport& report) { return isCollective(report) ? "method" : "plugin"; }

std::string describeRanks(const BenchReport& report) {
  const std::set<std::string> distinct(report.hosts.begin(), report.hosts.end());
  const std::vector<std::string> hosts(distinct.begin(), distinct.end());
  const size_t ranks = report.hosts.size();
  std::string text =
      base::format("{} ranks on {}", ranks,
                   hosts.size() > kMaxHostsNamed ? base::format("{} hosts", hosts.size()) : base::join(hosts));
  if (isCollective(report)) {
    if (report.aggregators > 0) text += ", " + counted(report.aggregators, "aggregator");
    return base::format("{}; {}", nameOf(report.options.operation), text);
  }
  if (ranks / 2 > 1) text += base::format(", mean of {} pairs", ranks / 2);
  if (ranks % 2 != 0) text += base::format(" (rank {} has no partner and sits out)", ranks - 1);
  return text;
}

std::string describePlugin(const BenchReport& report, size_t plugin) {
  const auto& [info, device] = report.plugins[plugin];
  return base::format("{}: device {} ({}, {:g} Gbit/s), ABI v{}, {}", styled(report.labelOfPlugin(plugin), Style::Bold),
                      device.index, device.name, device.speedMbps / 1000.0, info.abiVersion, info.path);
}

std::string describeValues(pack::Values values) {
  return values == pack::Values::RandomBits ? "values: random bits"
                                            : base::format("values: {}, normally distributed", nameOf(values));
}

std::string columns(const BenchReport& report, std::string_view size, std::string_view candidate,
                    std::string_view latency, std::string_view bandwidth) {
  if (!compares(report) && !isCollective(report))
    return base::format("{:>10}  {:>12}  {:>18}", size, latency, bandwidth);
  size_t width = candidateTitle(report).size();
  for (size_t i = 0; i < report.candidates.size(); ++i) width = std::max(width, report.labelOf(i).size());
  return base::format("{:>10}  {:<{}}  {:>12}  {:>18}", size, candidate, width, latency, bandwidth);
}

}  // namespace

std::string BenchReport::labelOfPlugin(size_t plugin) const {
  const std::string& name = plugins[plugin].info.name;
  const auto namesakes =
      std::count_if(plugins.begin(), plugins.end(), [&](const Plugin& other) { return other.info.name == name; });
  return namesakes > 1 ? base::format("{}#{}", name, plugin + 1) : name;
}

std::string BenchReport::labelOf(size_t candidate) const {
  const size_t plugin = candidates[candidate].plugin;
  const std::optional<Method> method = candidates[candidate].method;
  if (!method) return labelOfPlugin(plugin);
  return base::format("{}{}", plugins.size() > 1 ? labelOfPlugin(plugin) + " " : "", nameOf(*method));
}

std::string tableHeading(const BenchReport& report) {
  const BenchOptions& options = report.options;
  std::vector<std::string> lines{base::format("{}; {} in flight; median of {} x {} s", describeRanks(report),
                                              options.pass.inFlight, options.repetitions, options.pass.time.count())};
  for (size_t i = 0; i < report.plugins.size(); ++i) lines.push_back(describePlugin(report, i));
  lines.push_back(describeValues(options.pass.values));
  lines.push_back(report.memory.text() + (report.memory.onGpu() ? "; rank 0 uses GPU " + report.memory.gpu : ""));
  std::string titles = columns(report, "size", candidateTitle(report), "latency (us)", "bandwidth (Gbit/s)");
  if (compares(report)) titles += "  latency ratio  bandwidth ratio";
  lines.push_back("\n" + styled(titles, Style::Bold));
  return base::join(lines, "\n");
}

std::string tableRow(const BenchReport& report, const BenchRow& row) {
  std::string line = columns(report, formatSize(row.bytes), report.labelOf(row.candidate),
                             formatFigure(row.latencyUs.median), formatFigure(row.bandwidthGbit.median));
  if (compares(report)) line += base::format("  {:>12.2f}x  {:>14.2f}x", row.latencyUs.ratio, row.bandwidthGbit.ratio);
  return line;
}

std::string describePacking(const stats::Traffic& traffic) {
  const auto packed = static_cast<double>(traffic.packed.bytes);
  return base::format("Weft packed {:.0f}% of what rank 0 sent, which made that {:.2f} times smaller.",
                      100 * packed / static_cast<double>(traffic.sent.bytes),
                      packed / static_cast<double>(traffic.packed.wireBytes));
}

}  // namespace weft::cli
