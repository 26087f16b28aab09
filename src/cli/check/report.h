// What a check found, as the table and the JSON both show it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/check/results.h"

namespace weft::cli {

struct CheckReport {
  struct Nic {
    std::string name;         // empty if the host has none on that rail
    std::string_view status;  // ok, slow, dead, missing, untested or none
    std::optional<double> gbit{};
    std::optional<MemoryUse> memory{};  // of its last trial
  };

  struct Host {
    std::string name{};       // empty if it never answered
    std::string error{};      // why it took no part, or no further part
    std::vector<Nic> nics{};  // by rail
  };

  struct Fault {
    std::string_view kind;  // slow, dead, missing, path, gpudirect or host
    int rank = 0;
    std::string nic;  // empty for a whole host
    std::string message;
  };

  // A host's name, and its rank if that is not enough.
  [[nodiscard]] std::string labelOf(int rank) const;

  std::vector<Host> hosts;  // by rank
  std::vector<std::string> rails{};
  std::vector<Fault> faults{};
};

// `hosts` come with their names and errors. This adds their NICs.
CheckReport buildReport(std::vector<CheckReport::Host> hosts, const TrialResults& results);

// For people: hosts by rails, and then the faults.
std::string tableOf(const CheckReport& report);

}  // namespace weft::cli
