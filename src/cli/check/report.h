// What a check found, as the table and the JSON both show it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/check/check.h"
#include "cli/check/differences.h"
#include "cli/check/results.h"

namespace weft::cli {

struct CheckReport {
  struct Nic {
    std::string name;         // empty if the host has none on that rail
    std::string_view status;  // ok, untested, none, or the kind of its fault
    std::optional<double> gbit{};
    std::optional<double> lossPercent{};  // on tcp
    std::optional<MemoryUse> memory{};    // of its last trial
  };

  struct Host {
    [[nodiscard]] bool takesPart() const { return error.empty() && !isRefused; }

    std::string name{};                             // empty if it never answered
    std::string error{};                            // why it took no part, or no further part
    std::vector<Nic> nics{};                        // by rail
    std::string network{};                          // see Reply
    bool isRefused = false;                         // the others' plugins would not connect to it, so it has no trials
    std::map<std::string, std::string> unusable{};  // why, by the NIC's name
    std::string aggregatorError{};
  };

  struct Fault {
    std::string_view kind;  // docs/check.md lists them
    int rank = 0;
    std::string nic;  // empty for a whole host
    std::string message;
    bool fatal = false;  // a job would fail, and not just be slower
  };

  [[nodiscard]] bool isUsable() const;
  // "ok", "degraded" or "unusable".
  [[nodiscard]] std::string_view verdict() const;
  // A host's name, and its rank if that is not enough.
  [[nodiscard]] std::string labelOf(int rank) const;

  std::vector<Host> hosts;  // by rank
  std::vector<std::string> rails{};
  std::vector<Fault> faults{};
};

// `hosts` come with their names and errors. This adds their NICs.
CheckReport buildReport(std::vector<CheckReport::Host> hosts, const TrialResults& results,
                        const std::vector<Difference>& differences = {}, const Expectations& expected = {});

// Ranks that share a network count as one, and those that never answered as one each.
size_t countHosts(const std::vector<CheckReport::Host>& hosts);

// For people: hosts by rails, and then the faults.
std::string tableOf(const CheckReport& report);

}  // namespace weft::cli
