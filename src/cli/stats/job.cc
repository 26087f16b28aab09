#include "cli/stats/job.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "base/text.h"
#include "cli/console.h"
#include "cli/numbers.h"

namespace weft::cli {
namespace {

using Ranks = std::vector<const SeenProcess*>;

// Jobs may share an aggregator, so that joins none.
std::vector<Ranks> splitIntoJobs(const Observations& seen) {
  std::map<uint64_t, uint64_t> parents;
  const auto rootOf = [&](uint64_t id) {
    parents.try_emplace(id, id);
    while (parents[id] != id) id = parents[id] = parents[parents[id]];
    return id;
  };
  const auto join = [&](uint64_t one, uint64_t other) {
    const uint64_t root = rootOf(one);
    parents[rootOf(other)] = root;
  };
  std::map<std::string, uint64_t> firstOfJob;
  std::map<std::string, uint64_t> firstOfGroup;
  for (const auto& [id, process] : seen.processes) {
    if (process.identity.isAggregator) continue;
    if (!process.identity.job.empty()) join(firstOfJob.try_emplace(process.identity.job, id).first->second, id);
    for (const SeenGroup& group : process.groups) join(firstOfGroup.try_emplace(group.key, id).first->second, id);
    for (const SeenPeer& peer : process.peers) {
      if (peer.identity.id != 0 && !peer.identity.isAggregator) join(id, peer.identity.id);
    }
    for (const SeenLoss& loss : process.lost) {
      if (loss.identity.id != 0 && !loss.identity.isAggregator) join(id, loss.identity.id);
    }
  }
  std::map<uint64_t, Ranks> byRoot;
  for (const auto& [id, process] : seen.processes) {
    if (!process.identity.isAggregator) byRoot[rootOf(id)].push_back(&process);
  }
  const auto order = [](const SeenProcess* process) {
    const stats::Identity& identity = process->identity;
    return std::tie(identity.job, identity.rank, identity.host, identity.pid);
  };
  std::vector<Ranks> jobs;
  for (auto& [root, ranks] : byRoot) std::ranges::sort(jobs.emplace_back(std::move(ranks)), {}, order);
  std::ranges::sort(jobs, {}, [&](const Ranks& ranks) { return order(ranks.front()); });
  return jobs;
}

JobVerdict judgeJob(const Observations& seen, const Ranks& ranks, double hungAfter) {
  std::set<std::string> hosts;
  for (const SeenProcess* rank : ranks) hosts.insert(rank->identity.host);
  const std::optional<JobFinding> hang = findHang(seen, ranks, hungAfter);
  JobVerdict verdict{ranks.front()->identity.job, ranks.size(), hosts.size(), hang && !hang->isMoving, {}};
  std::optional<JobFinding> link = hang && hang->kind == JobFinding::Kind::Link ? std::nullopt : findFaultyRail(ranks);
  if (!link && !hang) link = findSlowLink(ranks);
  for (const std::optional<JobFinding>& finding : {hang, link, findStraggler(ranks, verdict.isHung)}) {
    if (finding) verdict.findings.push_back(*finding);
  }
  return verdict;
}

}  // namespace

std::string_view JobFinding::kindName() const {
  constexpr std::array<std::string_view, 7> kNames{"rank",       "stopped", "missing",  "link",
                                                   "aggregator", "cycle",   "straggler"};
  return kNames.at(static_cast<size_t>(kind));
}

std::string shortName(const stats::Identity& identity) {
  stats::Identity withoutJob = identity;
  withoutJob.job.clear();
  return (identity.isAggregator ? "the " : "") + withoutJob.describe();
}

JobReport judgeJobs(const Observations& seen, double hungAfter) {
  JobReport report{seen.hosts, {}, seen.warnings};
  for (const Ranks& ranks : splitIntoJobs(seen)) report.jobs.push_back(judgeJob(seen, ranks, hungAfter));
  std::set<std::string> unseen;
  for (const auto& [id, process] : seen.processes) {
    for (const SeenPeer& peer : process.peers) {
      if (!process.identity.isAggregator && !peer.identity.isAggregator && seen.find(peer.identity) == nullptr)
        unseen.insert(shortName(peer.identity));
    }
  }
  if (!unseen.empty()) {
    report.warnings.push_back("there are no counters of these peers: " + listOfSome({unseen.begin(), unseen.end()}));
  }
  return report;
}

std::vector<std::string> tabulate(const JobReport& report) {
  std::vector<std::string> lines;
  for (const JobVerdict& job : report.jobs) {
    const std::string state = job.isHung             ? styled("hung", Style::Red)
                              : job.findings.empty() ? styled("no culprit", Style::Green)
                                                     : styled("slowed", Style::Yellow);
    lines.push_back(base::format("{}, {} on {}: {}", job.job.empty() ? "a job" : "job " + base::printable(job.job),
                                 counted(job.ranks, "rank"), counted(job.hosts, "host"), state));
    for (const JobFinding& finding : job.findings) {
      lines.push_back(base::format("  {}: {}.", &finding == job.findings.data() ? "Verdict" : "Also", finding.message));
    }
  }
  if (lines.empty()) {
    lines.push_back(base::format("None of the processes that could be read on {} is a rank that uses Weft.",
                                 counted(report.hosts.size(), "host")));
  }
  return lines;
}

}  // namespace weft::cli
