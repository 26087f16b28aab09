// Turns the hosts' surveys and the trials' results into a report with named faults.
#include <algorithm>
#include <set>

#include "base/text.h"
#include "cli/check/evidence.h"
#include "cli/check/report.h"
#include "cli/console.h"
#include "cli/numbers.h"

namespace weft::cli {
namespace {

bool carriesData(const CheckReport::Nic& nic) { return nic.gbit.has_value(); }

class ReportBuilder {
 public:
  ReportBuilder(CheckReport& report, const TrialResults& results, const Expectations& expected)
      : report_(report), results_(results), expected_(expected) {}

  void addHosts(const std::vector<Difference>& differences) {
    for (int rank = 0; rank < hostCount(); ++rank) {
      if (!hostOf(rank).error.empty()) addFault("host", rank, "", "is out: " + hostOf(rank).error, true);
    }
    const auto shown = [](const std::string& value) { return value.empty() ? "unset" : base::printable(value); };
    for (const auto& [rank, own, usual, usualRank] : differences) {
      addFault(own.isVersion ? "version" : "settings", rank, "",
               base::format("differs: {} is {} there, and {} on {}", base::printable(own.name), shown(own.value),
                            shown(usual), report_.labelOf(usualRank)),
               own.weight != Fact::Weight::Minor);
    }
  }

  void addRail(size_t index) {
    const Rail& rail = results_.rails()[index];
    const std::map<int, NicResult> nicResults = results_.nicResults(index);
    report_.rails.push_back(rail.name);
    for (int rank = 0; rank < hostCount(); ++rank) {
      const bool hasNic = rail.nics.contains(rank);
      hostOf(rank).nics.push_back(hasNic ? describeNic(rank, rail.nics.at(rank), nicResults.at(rank))
                                         : describeGap(rank, rail));
    }
    addMemory(results_.memory(index));
    addMtus(rail);
    for (const Trial& trial : results_.unexplainedFailures(index)) {
      const auto [rank, partner] = trial.ranks;
      addFault("path", rank, rail.nics.at(rank).name,
               base::format("failed with {} {}, though both passed other trials: {}", report_.labelOf(partner),
                            rail.nics.at(partner).name, trial.error),
               results_.rails().size() == 1 || trial.symptom == Symptom::WrongData);
    }
  }

  void addExpectedNics() {
    for (int rank = 0; rank < hostCount(); ++rank) {
      if (!hostOf(rank).takesPart()) continue;
      std::set<std::string> own;
      for (const CheckReport::Nic& nic : hostOf(rank).nics) own.insert(nic.name);
      own.erase("");
      if (own.size() < expected_.nicCount) {
        addFault(
            "missing", rank, "",
            base::format("has {}, where --expect-nics asks for {}", counted(own.size(), "NIC"), expected_.nicCount));
      }
      for (const std::string& name : expected_.nicNames) {
        const auto isKnown = [&](const CheckReport::Fault& fault) { return fault.rank == rank && fault.nic == name; };
        if (!own.contains(name) && std::ranges::none_of(report_.faults, isKnown)) addMissing(rank, name);
      }
    }
  }

  // One line for all the hosts that say the same.
  void addAggregators() {
    std::map<std::string, std::vector<int>> ranksByError;
    for (int rank = 0; rank < hostCount(); ++rank) ranksByError[hostOf(rank).aggregatorError].push_back(rank);
    ranksByError.erase("");
    for (const auto& [error, ranks] : ranksByError) {
      const std::string others =
          ranks.size() > 1 ? base::format("and {} ", counted(ranks.size() - 1, "other host")) : "";
      addFault("aggregator", ranks.front(), "", base::format("{}cannot use every aggregator: {}", others, error));
    }
  }

  // A job rides out the loss of NICs only while each host keeps one.
  void judgeHostsWithoutNics() {
    for (CheckReport::Fault& fault : report_.faults) {
      const bool isLostNic =
          fault.kind == "dead" || fault.kind == "missing" || fault.kind == "firewall" || fault.kind == "mtu";
      if (isLostNic && std::ranges::none_of(hostOf(fault.rank).nics, carriesData)) fault.fatal = true;
    }
  }

 private:
  CheckReport::Nic describeNic(int rank, const NicInfo& nic, const NicResult& result) {
    const std::string_view caveat = result.certain ? "" : ". It met no good partner, so the fault may lie elsewhere";
    if (result.health == Health::Untested) return {nic.name, "untested"};
    if (result.health == Health::Dead) return describeDeadNic(rank, nic, result, caveat);
    const std::string rate = formatFigure(result.gbit);
    CheckReport::Nic described{nic.name, "ok", result.gbit};
    if (!nic.tcpAddress.empty()) described.lossPercent = result.loss * 100;
    if (result.loss >= kLossyShare) {
      described.status = "loss";
      addFault(
          "loss", rank, nic.name,
          base::format(
              "loses packets: {:.1f}% in its best trial, at {} Gbit/s{}", result.loss * 100, rate,
              result.leastLossOfPartners < kLossyShare ? "" : ". So do its partners, so the fault may lie elsewhere"));
    } else if (result.health == Health::Slow) {
      described.status = "slow";
      addFault("slow", rank, nic.name,
               base::format("is slow: {} Gbit/s, where {} is usual{}", rate, formatFigure(result.usualGbit), caveat));
    } else if (result.gbit < expected_.leastGbit) {
      described.status = "slow";
      addFault("slow", rank, nic.name,
               base::format("is slow: {} Gbit/s, where --min-gbit asks for {}", rate, expected_.leastGbit));
    }
    return described;
  }

  CheckReport::Nic describeDeadNic(int rank, const NicInfo& nic, const NicResult& result, std::string_view caveat) {
    std::string_view kind = "dead";
    std::string problem = "is dead: " + result.error;
    if (result.symptom == Symptom::Firewall || result.symptom == Symptom::OneWayFirewall) {
      kind = "firewall";
      problem =
          "is blocked by a firewall: its link works, but TCP connections do not get through. Open a range of ports, "
          "and name it in FI_TCP_PORT_LOW_RANGE and FI_TCP_PORT_HIGH_RANGE";
    } else if (result.symptom == Symptom::OnlySmall) {
      kind = "mtu";
      problem = base::format("passes small messages but no large ones: a switch port's MTU may be below the NIC's{}",
                             nic.mtu != 0 ? base::format(" {}", nic.mtu) : "");
    }
    addFault(kind, rank, nic.name, base::format("{}{}", problem, caveat), result.symptom == Symptom::WrongData);
    return {nic.name, kind};
  }

  // Hosts may differ in their NICs. But one that has the rail's NIC and cannot use it is at fault, however many do so.
  CheckReport::Nic describeGap(int rank, const Rail& rail) {
    if (!hostOf(rank).takesPart()) return {"", hostOf(rank).error.empty() ? "untested" : "none"};
    const auto takingPart = std::ranges::count_if(report_.hosts, &CheckReport::Host::takesPart);
    if (std::cmp_less(2 * rail.nics.size(), takingPart) && !hostOf(rank).unusable.contains(rail.name))
      return {"", "none"};
    addMissing(rank, rail.name);
    return {"", "missing"};
  }

  void addMissing(int rank, const std::string& name) {
    const auto known = hostOf(rank).unusable.find(name);
    addFault("missing", rank, name,
             "is missing: " + (known != hostOf(rank).unusable.end()
                                   ? known->second
                                   : "the host lacks it, or Weft leaves it out. Run `weft doctor` there"));
  }

  // A job runs at the pace of the one host that must stage its data.
  void addMemory(const std::map<int, MemoryUse>& byRank) {
    const bool anyOnGpu = std::ranges::any_of(byRank, [](const auto& entry) { return entry.second.onGpu(); });
    for (const auto& [rank, memory] : byRank) {
      CheckReport::Nic& nic = hostOf(rank).nics.back();
      nic.memory = memory;
      if (!anyOnGpu || memory.onGpu()) continue;
      addFault("gpudirect", rank, nic.name,
               "lacks the GPUDirect that others on its rail have: it used " + memory.text());
    }
  }

  // Of MTUs that are equally common, the larger is the one that someone has set.
  void addMtus(const Rail& rail) {
    std::map<uint32_t, size_t> uses;
    for (const auto& [rank, nic] : rail.nics) ++uses[nic.mtu];
    uses.erase(0);
    if (uses.size() < 2) return;
    const uint32_t usual =
        std::ranges::max_element(uses, {}, [](auto& it) { return std::pair(it.second, it.first); })->first;
    for (const auto& [rank, nic] : rail.nics) {
      if (nic.mtu == 0 || nic.mtu == usual) continue;
      addFault("mtu", rank, nic.name,
               base::format("has an MTU of {}, where others on its rail have {}", nic.mtu, usual));
    }
  }

  void addFault(std::string_view kind, int rank, const std::string& nic, std::string_view problem, bool fatal = false) {
    const std::string subject = report_.labelOf(rank) + (nic.empty() ? "" : " " + nic);
    report_.faults.push_back({kind, rank, nic, base::format("{} {}", subject, problem), fatal});
  }

  [[nodiscard]] int hostCount() const { return static_cast<int>(report_.hosts.size()); }
  CheckReport::Host& hostOf(int rank) { return report_.hosts[static_cast<size_t>(rank)]; }

  CheckReport& report_;
  const TrialResults& results_;
  const Expectations& expected_;
};

}  // namespace

CheckReport buildReport(std::vector<CheckReport::Host> hosts, const TrialResults& results,
                        const std::vector<Difference>& differences, const Expectations& expected) {
  CheckReport report{std::move(hosts)};
  ReportBuilder builder(report, results, expected);
  builder.addHosts(differences);
  for (size_t rail = 0; rail < results.rails().size(); ++rail) builder.addRail(rail);
  builder.addExpectedNics();
  builder.addAggregators();
  builder.judgeHostsWithoutNics();
  return report;
}

}  // namespace weft::cli
