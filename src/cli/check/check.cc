#include "cli/check/check.h"

#include <algorithm>

#include "base/try.h"
#include "cli/check/crew.h"
#include "cli/check/report.h"
#include "cli/console.h"
#include "cli/environment.h"
#include "cli/json.h"
#include "cli/launch/launch.h"
#include "cli/numbers.h"

namespace weft::cli {
namespace {

// Rank 0's part. Rails take turns, so that NICs which share a bus do not slow each other down.
class Inspection {
 public:
  Inspection(Star star, const CheckOptions& options)
      : options_(options), hosts_(static_cast<size_t>(star.size)), crew_(std::move(star), options) {}

  Result<void> run() {
    Ledger ledger(survey(), options_.slowBelowPercent / 100.0);
    printNote(
        base::format("checking {} on {}", counted(ledger.rails().size(), "rail"), counted(hosts_.size(), "host")));
    for (int round = 1; runRound(ledger, round);) ++round;
    for (const auto& [rank, why] : crew_.lost()) hostOf(rank).error = why;

    const CheckReport report = judge(hosts_, ledger);
    Result<void> printed = printLine(options_.json ? toJson(report) : tableOf(report));
    std::map<int, std::string> faults;
    for (const CheckReport::Fault& fault : report.faults) faults.emplace(fault.rank, fault.message);
    crew_.dismiss(faults);
    if (report.faults.empty()) return printed;
    return fail(Status::RemoteError, "the check found {}", counted(report.faults.size(), "fault"));
  }

 private:
  std::vector<Rail> survey() {
    std::map<int, Order> orders;
    for (int rank = 0; std::cmp_less(rank, hosts_.size()); ++rank) orders[rank] = {Order::Kind::Survey};
    std::map<int, std::vector<NicFacts>> nics;
    for (const auto& [rank, answer] : crew_.command(orders)) {
      hostOf(rank).name = base::printable(answer.host);
      if (!answer.error.empty()) hostOf(rank).error = "the plugin cannot start: " + base::printable(answer.error);
      nics[rank].assign(answer.nics.begin(), answer.nics.end());
    }
    return findRails(nics);
  }

  // Whether there was anything to try.
  bool runRound(Ledger& ledger, int round) {
    bool tried = false;
    for (size_t rail = 0; rail < ledger.rails().size(); ++rail) {
      const std::vector<RankPair> pairs = ledger.nextPairs(rail);
      if (pairs.empty()) continue;
      tried = true;
      const std::vector<Trial> trials = runTrials(ledger, rail, pairs);
      for (const Trial& trial : trials) ledger.record(rail, trial);
      for (const auto& [rank, why] : crew_.lost()) ledger.retire(rank);
      printNote(base::format("round {}, {}: {}", round, ledger.rails()[rail].name, progressOf(pairs.size(), trials)));
    }
    return tried;
  }

  // Leaves out the pairs of which a host is lost or cannot open its NIC.
  std::vector<Trial> runTrials(Ledger& ledger, size_t rail, std::vector<RankPair> pairs) {
    std::map<int, Order> orders;
    for (const auto& [first, second] : pairs) {
      for (const int rank : {first, second})
        orders[rank] = {Order::Kind::Listen, ledger.rails()[rail].nics.at(rank).name};
    }
    std::map<int, Answer> answers = crew_.command(orders);
    for (const auto& [rank, answer] : answers) {
      if (!answer.error.empty()) ledger.recordBroken(rail, rank, base::printable(answer.error));
    }
    std::erase_if(answers, [](const auto& entry) { return !entry.second.error.empty(); });
    const auto isBrokenUp = [&](RankPair pair) {
      return !answers.contains(pair.first) || !answers.contains(pair.second);
    };
    std::erase_if(pairs, isBrokenUp);

    orders.clear();
    for (const auto& [first, second] : pairs) {
      seed_ += 2;
      orders[first] = {Order::Kind::Run, answers[second].handle, true, seed_};
      orders[second] = {Order::Kind::Run, answers[first].handle, false, seed_};
    }
    answers = crew_.command(orders);
    std::erase_if(pairs, isBrokenUp);

    std::vector<Trial> trials;
    trials.reserve(pairs.size());
    for (const RankPair& pair : pairs) trials.push_back(trialOf(pair, answers[pair.first], answers[pair.second]));
    return trials;
  }

  // When one end meets wrong data and stops, the other only times out.
  static Trial trialOf(RankPair ranks, const Answer& first, const Answer& second) {
    const bool secondKnowsMore = first.error.empty() || second.error.starts_with("wrong data");
    return {ranks, static_cast<double>(std::min(first.bitsPerSecond, second.bitsPerSecond)) / 1e9,
            base::printable(secondKnowsMore ? second.error : first.error)};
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

  CheckReport::Host& hostOf(int rank) { return hosts_[static_cast<size_t>(rank)]; }

  const CheckOptions& options_;
  std::vector<CheckReport::Host> hosts_;
  Crew crew_;
  uint64_t seed_ = 0;
};

}  // namespace

Result<void> run(const CheckOptions& options) {
  raiseDescriptorLimit();
  return launchStar(options.launch, Absentees::AreLeftOut, [&](Star star) {
    if (star.rank == 0) return Inspection(std::move(star), options).run();
    return Agent(options.verbose).obey(star.channels.at(0), options.launch.timeout);
  });
}

}  // namespace weft::cli
