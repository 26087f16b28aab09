#include "cli/check/check.h"

#include <algorithm>

#include "base/try.h"
#include "cli/check/agent.h"
#include "cli/check/report.h"
#include "cli/console.h"
#include "cli/environment.h"
#include "cli/json.h"
#include "cli/launch/launch.h"
#include "cli/nccl_conf.h"
#include "cli/net/gpu.h"
#include "cli/numbers.h"

namespace weft::cli {
namespace {

uint32_t inMilliseconds(Seconds time) {
  return static_cast<uint32_t>(std::chrono::ceil<std::chrono::milliseconds>(time).count());
}

// One line for all the ranks that warn of the same thing, even if each goes on to list its own NICs.
void printWarnings(const std::map<int, Reply>& replies) {
  struct Shared {
    std::string firstHost;
    std::string text;
    size_t others = 0;
  };
  std::map<std::string, Shared> byTopic;
  for (const auto& [rank, reply] : replies) {
    for (const std::string& text : reply.warnings) {
      const auto [entry, isNew] =
          byTopic.try_emplace(text.substr(0, text.find("; this host has")), Shared{reply.host, text});
      if (!isNew) ++entry->second.others;
    }
  }
  for (const auto& [topic, shared] : byTopic) {
    const std::string others = shared.others > 0 ? " and " + counted(shared.others, "other host") : "";
    printWarning(base::printable(base::format("{}{}: {}", shared.firstHost, others, shared.text)));
  }
}

// Rank 0's part. Rails take turns, so that NICs which share a bus do not slow each other down. A host that does not
// reply in time is given up, and the rest go on.
class Controller {
 public:
  Controller(JobSockets job, const CheckOptions& options)
      : options_(options),
        hosts_(static_cast<size_t>(job.size)),
        sockets_(std::move(job.sockets)),
        ownAgent_(options.verbose) {
    for (int rank = 1; rank < job.size; ++rank) {
      if (!isLost(rank)) continue;
      hostOf(rank).error =
          base::format("it did not reach rank 0 within {:g} s (--timeout): it never started, or is cut off",
                       options.launch.timeout.count());
    }
  }

  Result<Outcome> run() {
    TrialResults results(surveyHosts(), options_.slowBelowPercent / 100.0);
    printNote(base::format("checking {} on {}", counted(results.rails().size(), "rail"),
                           counted(countHosts(hosts_), "host")));
    for (size_t rail = 0; rail < results.rails().size(); ++rail) {
      for (const auto& [rank, nic] : results.rails()[rail].nics) {
        if (!nic.hasCarrier) results.recordBroken(rail, rank, "it has no carrier");
      }
    }
    for (int round = 1; runRound(results, round);) ++round;
    tryAggregatorsFromEachHost();

    const CheckReport report = buildReport(hosts_, results, differences_, options_.expected);
    const Result<void> printed = printLine(options_.json ? toJson(report) : tableOf(report));
    // All ranks that fail do so with one status, since a launcher passes on only one.
    const Task::Kind finish = report.isUsable() ? Task::Kind::FinishDegraded : Task::Kind::Finish;
    std::map<int, std::string> faults;
    for (const CheckReport::Fault& fault : report.faults) faults.emplace(fault.rank, fault.message);
    for (auto& [rank, socket] : sockets_) socket.send(kDataFrame, encoded(Task{finish, faults[rank]}));
    WEFT_TRY(printed);
    return conclude({finish, report.faults.empty() ? "" : "the check found " + counted(report.faults.size(), "fault")});
  }

 private:
  // All hosts work at once, and those without a task get a heartbeat. Both maps go by rank. A lost host has no reply.
  std::map<int, Reply> runTasks(std::map<int, Task> tasks) {
    for (int rank = 0; std::cmp_less(rank, hosts_.size()); ++rank) {
      tasks[rank].timeMs = inMilliseconds(options_.time);
      tasks[rank].patienceMs = inMilliseconds(options_.patience);
      tasks[rank].hostMemory = options_.hostMemory;
      tasks[rank].mayStartGpu = mayStartGpu_;
    }
    for (auto& [rank, socket] : sockets_) socket.send(kDataFrame, encoded(tasks[rank]));
    const Stopwatch waited;
    std::map<int, Reply> replies{{0, ownAgent_.perform(tasks[0])}};
    for (auto& [rank, socket] : sockets_) {
      if (auto reply = decoded<Reply>(socket.await(tasks[0].limit() + kReplyMargin - waited.elapsed()))) {
        replies[rank] = *std::move(reply);
      } else {
        hostOf(rank).error = socket.end() ? "its process ended during the check"
                                          : "it stopped answering during the check: it is stuck, stopped or cut off";
      }
    }
    std::erase_if(sockets_, [&](const auto& entry) { return !replies.contains(entry.first); });
    return replies;
  }

  std::vector<Rail> surveyHosts() {
    std::map<int, Task> tasks;
    for (int rank = 0; std::cmp_less(rank, hosts_.size()); ++rank) tasks[rank] = {Task::Kind::Survey};
    std::map<int, std::vector<NicInfo>> nics;
    std::map<int, std::vector<Fact>> facts;
    const std::map<int, Reply> replies = runTasks(tasks);
    printWarnings(replies);
    for (const auto& [rank, reply] : replies) {
      CheckReport::Host& host = hostOf(rank);
      host.name = base::printable(reply.host);
      host.network = reply.network;
      if (!reply.error.empty()) host.error = "the plugin cannot start: " + base::printable(reply.error);
      for (const UnusableNic& nic : reply.unusable) host.unusable[nic.name] = base::printable(nic.why);
      if (reply.usesAggregators) withAggregators_.emplace_back(rank, reply.wireConfig);
      nics[rank].assign(reply.nics.begin(), reply.nics.end());
      facts[rank].assign(reply.facts.begin(), reply.facts.end());
    }
    differences_ = findDifferences(facts);
    for (const Difference& difference : differences_) {
      if (difference.own.weight != Fact::Weight::Refused) continue;
      hostOf(difference.rank).isRefused = true;
      nics.erase(difference.rank);
    }
    return findRails(nics);
  }

  // A few hosts at a time, since each group takes some of the aggregators' memory.
  void tryAggregatorsFromEachHost() {
    constexpr size_t kHostsAtOnce = 32;
    for (size_t next = 0; next < withAggregators_.size();) {
      std::map<int, Task> tasks;
      for (; next < withAggregators_.size() && tasks.size() < kHostsAtOnce; ++next) {
        const auto& [rank, wireConfig] = withAggregators_[next];
        if (hostOf(rank).takesPart()) tasks[rank] = {Task::Kind::TryAggregators, wireConfig};
      }
      for (const auto& [rank, reply] : runTasks(tasks)) {
        if (tasks.contains(rank)) hostOf(rank).aggregatorError = base::printable(reply.error);
      }
    }
  }

  // Returns whether any rail needed a trial.
  bool runRound(TrialResults& results, int round) {
    bool tried = false;
    for (size_t rail = 0; rail < results.rails().size(); ++rail) {
      const std::vector<RankPair> pairs = results.nextPairs(rail);
      if (pairs.empty()) continue;
      tried = true;
      const std::vector<Trial> trials = runTrials(results, rail, pairs);
      for (const Trial& trial : trials) results.record(rail, trial);
      for (int rank = 1; std::cmp_less(rank, hosts_.size()); ++rank) {
        if (isLost(rank)) results.retire(rank);
      }
      printNote(base::format("round {}, {}: {}", round, results.rails()[rail].name, progressOf(pairs.size(), trials)));
    }
    return tried;
  }

  // Leaves out the pairs of which a host is lost or cannot open its NIC.
  std::vector<Trial> runTrials(TrialResults& results, size_t rail, std::vector<RankPair> pairs) {
    std::map<int, Task> tasks;
    for (const auto& [first, second] : pairs) {
      for (const int rank : {first, second})
        tasks[rank] = {Task::Kind::Listen, results.rails()[rail].nics.at(rank).name};
    }
    std::map<int, Reply> replies = runTasks(tasks);
    for (const auto& [rank, reply] : replies) {
      if (!reply.error.empty()) {
        results.recordBroken(rail, rank, base::printable(reply.error));
      } else if (tasks.contains(rank)) {
        const auto& [gpu, dmaBuf, reason] = reply.memory;
        results.recordMemory(rail, rank, {base::printable(gpu), dmaBuf, base::printable(reason)});
      }
    }
    std::erase_if(replies, [](const auto& entry) { return !entry.second.error.empty(); });
    const auto lacksReply = [&](RankPair pair) {
      return !replies.contains(pair.first) || !replies.contains(pair.second);
    };
    std::erase_if(pairs, lacksReply);

    tasks.clear();
    const std::map<int, NicInfo>& nics = results.rails()[rail].nics;
    for (const auto& [first, second] : pairs) {
      seed_ += 3;
      const bool marks = !replies[first].memory.onGpu() && !replies[second].memory.onGpu();
      tasks[first] = {Task::Kind::Run, replies[second].handle, true, seed_, marks, nics.at(second).tcpAddress};
      tasks[second] = {Task::Kind::Run, replies[first].handle, false, seed_, marks, nics.at(first).tcpAddress};
    }
    replies = runTasks(tasks);
    std::erase_if(pairs, lacksReply);

    std::vector<Trial> trials;
    trials.reserve(pairs.size());
    for (const RankPair& pair : pairs) trials.push_back(trialOf(pair, replies[pair.first], replies[pair.second]));
    return trials;
  }

  // If both ends failed, wrong data is the cause: the end that finds it stops, and the other end then times out.
  static Trial trialOf(RankPair ranks, const Reply& first, const Reply& second) {
    const bool secondKnowsMore = first.error.empty() || second.symptom == Symptom::WrongData;
    const std::string error = base::printable(secondKnowsMore ? second.error : first.error);
    // A symptom at one end alone may only be the echo of a crash at the other, unless only one end can see it.
    const auto [weaker, stronger] = std::minmax(first.symptom, second.symptom);
    const Symptom symptom = weaker == Symptom::None && stronger < Symptom::OneWayFirewall ? weaker : stronger;
    return {ranks, static_cast<double>(std::min(first.bitsPerSecond, second.bitsPerSecond)) / 1e9, error, symptom,
            std::max(first.lossPpm, second.lossPpm) / 1e6};
  }

  static std::string progressOf(size_t pairs, const std::vector<Trial>& trials) {
    std::vector<double> rates;
    for (const Trial& trial : trials) {
      if (trial.error.empty()) rates.push_back(trial.gbit);
    }
    std::string text = base::format("{} of {} finished", rates.size(), counted(pairs, "pair"));
    if (rates.empty()) return text;
    const auto [slowest, fastest] = std::minmax_element(rates.begin(), rates.end());
    return base::format("{}, at {} to {} Gbit/s", text, formatFigure(*slowest), formatFigure(*fastest));
  }

  [[nodiscard]] bool isLost(int rank) const { return !sockets_.contains(rank); }
  CheckReport::Host& hostOf(int rank) { return hosts_[static_cast<size_t>(rank)]; }

  const CheckOptions& options_;
  std::vector<CheckReport::Host> hosts_;
  std::map<int, MessageSocket> sockets_;  // by rank
  Agent ownAgent_;
  std::vector<Difference> differences_;
  std::vector<std::pair<int, std::string>> withAggregators_;  // ranks, with their wire configurations
  uint64_t seed_ = 0;
  bool mayStartGpu_ = !options_.hostMemory && Gpu::libraryIsInstalled();
};

}  // namespace

Result<Outcome> run(const CheckOptions& options) {
  applyNcclConf();
  raiseDescriptorLimit();
  return launchWithSockets(options.launch, MissingRanks::AreLeftOut, [&](JobSockets job) {
    if (job.rank == 0) return Controller(std::move(job), options).run();
    return Agent(options.verbose).serve(job.sockets.at(0), options.launch.timeout);
  });
}

}  // namespace weft::cli
