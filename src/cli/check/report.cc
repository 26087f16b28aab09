#include "cli/check/report.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "cli/console.h"
#include "cli/numbers.h"

namespace weft::cli {
namespace {

// Colour is added after padding, since its codes take no room.
std::string cellOf(const CheckReport::Nic& nic, size_t width) {
  std::string text = nic.status == "none" ? "-" : std::string(nic.status);
  if (nic.gbit) text = (nic.status == "ok" ? "" : text + " ") + formatFigure(*nic.gbit);
  text = base::format("  {:>{}}", text, width);
  if (nic.status == "ok" || nic.status == "none") return text;
  return styled(text, nic.gbit || nic.status == "untested" ? Style::Yellow : Style::Red);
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

bool CheckReport::isUsable() const { return std::ranges::none_of(faults, &Fault::fatal); }

std::string_view CheckReport::verdict() const {
  if (faults.empty()) return "ok";
  return isUsable() ? "degraded" : "unusable";
}

size_t countHosts(const std::vector<CheckReport::Host>& hosts) {
  std::multiset<std::string> networks;
  for (const CheckReport::Host& host : hosts) {
    if (host.network.empty() || !networks.contains(host.network)) networks.insert(host.network);
  }
  return networks.size();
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
  if (countHosts(report.hosts) == 1) {
    lines.push_back(
        styled("No link was tested, since all ranks are on one host. Start one rank on each host.", Style::Yellow));
  } else if (report.faults.empty()) {
    lines.push_back(styled("No faults; all data arrived intact.", Style::Green));
  }
  if (!report.faults.empty()) {
    lines.push_back(report.isUsable() ? styled("Degraded: a job can run, but slower.", Style::Yellow)
                                      : styled("Unusable: a job on these hosts would fail.", Style::Red));
  }
  return base::join(lines, "\n");
}

}  // namespace weft::cli
