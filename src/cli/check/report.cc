#include "cli/check/report.h"

#include <algorithm>

#include "base/text.h"
#include "cli/console.h"
#include "cli/numbers.h"

namespace weft::cli {
namespace {

class ReportBuilder {
 public:
  explicit ReportBuilder(CheckReport& report) : report_(report) {}

  void addRail(const TrialResults& results, size_t index) {
    const Rail& rail = results.rails()[index];
    const std::map<int, NicResult> nicResults = results.nicResults(index);
    const auto working = std::count_if(report_.hosts.begin(), report_.hosts.end(),
                                       [](const CheckReport::Host& host) { return host.error.empty(); });
    report_.rails.push_back(rail.name);
    for (int rank = 0; std::cmp_less(rank, report_.hosts.size()); ++rank) {
      CheckReport::Host& host = report_.hosts[static_cast<size_t>(rank)];
      if (rail.nics.contains(rank)) {
        host.nics.push_back(describeNic(rank, rail.nics.at(rank).name, nicResults.at(rank)));
      } else if (host.error.empty() && std::cmp_greater_equal(2 * rail.nics.size(), working)) {
        host.nics.push_back({"", "missing"});
        addFault(
            "missing", rank, rail.name,
            "is missing: it is down, has no address, or is slower than the host's others. Run `weft doctor` there");
      } else {
        host.nics.push_back({"", "none"});
      }
    }
    addMemory(results.memory(index));
    for (const Trial& trial : results.unexplainedFailures(index)) {
      const auto [rank, partner] = trial.ranks;
      addFault("path", rank, rail.nics.at(rank).name,
               base::format("failed with {} {}, though both passed other trials: {}", report_.labelOf(partner),
                            rail.nics.at(partner).name, trial.error));
    }
  }

 private:
  // A job runs at the pace of the one host that must stage its data.
  void addMemory(const std::map<int, MemoryUse>& byRank) {
    const bool anyOnGpu = std::ranges::any_of(byRank, [](const auto& entry) { return entry.second.onGpu(); });
    for (const auto& [rank, memory] : byRank) {
      CheckReport::Nic& nic = report_.hosts[static_cast<size_t>(rank)].nics.back();
      nic.memory = memory;
      if (!anyOnGpu || memory.onGpu()) continue;
      addFault("gpudirect", rank, nic.name,
               "lacks the GPUDirect that others on its rail have: it used " + memory.text());
    }
  }

  CheckReport::Nic describeNic(int rank, const std::string& name, const NicResult& result) {
    const std::string_view caveat = result.certain ? "" : ". It met no good partner, so the fault may lie elsewhere";
    switch (result.health) {
      case Health::Good:
        return {name, "ok", result.gbit};
      case Health::Slow:
        addFault("slow", rank, name,
                 base::format("is slow: {} Gbit/s, where {} is usual{}", formatFigure(result.gbit),
                              formatFigure(result.usualGbit), caveat));
        return {name, "slow", result.gbit};
      case Health::Dead:
        addFault("dead", rank, name, base::format("is dead: {}{}", result.error, caveat));
        return {name, "dead"};
      default:
        return {name, "untested"};
    }
  }

  void addFault(std::string_view kind, int rank, const std::string& nic, std::string_view problem) {
    report_.faults.push_back({kind, rank, nic, base::format("{} {} {}", report_.labelOf(rank), nic, problem)});
  }

  CheckReport& report_;
};

// Colour is added after padding, since its codes take no room.
std::string cellOf(const CheckReport::Nic& nic, size_t width) {
  std::string text = nic.status == "none" ? "-" : std::string(nic.status);
  if (nic.gbit) text = (nic.status == "ok" ? "" : text + " ") + formatFigure(*nic.gbit);
  text = base::format("  {:>{}}", text, width);
  if (nic.status == "ok" || nic.status == "none") return text;
  return styled(text, nic.status == "slow" || nic.status == "untested" ? Style::Yellow : Style::Red);
}

std::vector<std::string> describeMemory(const CheckReport& report) {
  std::map<std::string, size_t> counts;
  for (const CheckReport::Host& host : report.hosts) {
    for (const CheckReport::Nic& nic : host.nics) {
      if (nic.memory) ++counts[nic.memory->text()];
    }
  }
  std::vector<std::string> lines;
  lines.reserve(counts.size());
  for (const auto& [text, count] : counts) lines.push_back(base::format("{} used {}", counted(count, "NIC"), text));
  return lines;
}

}  // namespace

std::string CheckReport::labelOf(int rank) const {
  const std::string& name = hosts[static_cast<size_t>(rank)].name;
  if (name.empty()) return base::format("rank {}", rank);
  const auto namesakes = std::count_if(hosts.begin(), hosts.end(), [&](const Host& host) { return host.name == name; });
  return namesakes > 1 ? base::format("{} (rank {})", name, rank) : name;
}

CheckReport buildReport(std::vector<CheckReport::Host> hosts, const TrialResults& results) {
  CheckReport report{std::move(hosts)};
  for (int rank = 0; std::cmp_less(rank, report.hosts.size()); ++rank) {
    const std::string& error = report.hosts[static_cast<size_t>(rank)].error;
    if (error.empty()) continue;
    report.faults.push_back({"host", rank, "", base::format("{} is out: {}", report.labelOf(rank), error)});
  }
  for (size_t rail = 0; rail < results.rails().size(); ++rail) ReportBuilder(report).addRail(results, rail);
  return report;
}

std::string tableOf(const CheckReport& report) {
  constexpr std::string_view kCorner = "Gbit/s";
  std::vector<std::string> lines{std::string(kCorner)};
  for (int rank = 0; std::cmp_less(rank, report.hosts.size()); ++rank) lines.push_back(report.labelOf(rank));
  size_t labelWidth = 0;
  for (const std::string& label : lines) labelWidth = std::max(labelWidth, label.size());
  for (std::string& label : lines) label.resize(labelWidth, ' ');

  for (size_t rail = 0; rail < report.rails.size(); ++rail) {
    const size_t width = std::max(report.rails[rail].size(), std::string_view("slow 0.0123").size());
    lines.front() += base::format("  {:>{}}", report.rails[rail], width);
    for (size_t rank = 0; rank < report.hosts.size(); ++rank)
      lines[rank + 1] += cellOf(report.hosts[rank].nics[rail], width);
  }
  lines.front() = styled(lines.front(), Style::Bold);
  for (size_t rank = 0; rank < report.hosts.size(); ++rank) {
    if (!report.hosts[rank].error.empty()) lines[rank + 1] += styled("  out", Style::Red);
  }

  lines.emplace_back();
  for (std::string& line : describeMemory(report)) lines.push_back(std::move(line));
  for (const CheckReport::Fault& fault : report.faults) lines.push_back(styled("FAULT ", Style::Red) + fault.message);
  if (report.faults.empty()) lines.push_back(styled("No faults; all data arrived intact.", Style::Green));
  return base::join(lines, "\n");
}

}  // namespace weft::cli
