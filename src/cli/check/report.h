// What a check found, as the table and the JSON both show it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/check/ledger.h"

namespace weft::cli {

struct CheckReport {
  struct Nic {
    std::string name;         // empty if the host has none on that rail
    std::string_view status;  // ok, slow, dead, missing, untested or none
    std::optional<double> gbit{};
  };

  struct Host {
    std::string name{};       // empty if it never answered
    std::string error{};      // why it took no part, or no further part
    std::vector<Nic> nics{};  // by rail
  };

  struct Fault {
    std::string_view kind;  // slow, dead, missing, path or host
    int rank = 0;
    std::string nic;  // empty for a whole host
    std::string message;
  };

  // Its name, and its rank if that is not enough.
  [[nodiscard]] std::string labelOf(int rank) const;

  std::vector<Host> hosts;  // by rank
  std::vector<std::string> rails{};
  std::vector<Fault> faults{};
};

// Of `hosts`, the names and the errors are given.
CheckReport judge(std::vector<CheckReport::Host> hosts, const Ledger& ledger);

// For people: hosts by rails, and then the faults.
std::string tableOf(const CheckReport& report);

}  // namespace weft::cli
