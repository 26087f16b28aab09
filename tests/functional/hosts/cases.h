// The cases of the other folders that can run on real hosts: they make no network, and signal no rank on another host.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "functional/scenarios/scenario.h"

namespace weft::functional {

// Ranks with even numbers run on the first host, and the others on the second.
struct HostCase {
  std::string name;
  int ranks = 2;
  bool asSendRecv = false;  // otherwise it has the protocol that a job would have
  bool killsARank = false;  // other than rank 0
  std::function<void(Mail& mail, int rank)> run;
};

// With an `abi` of 0, the versions take turns.
std::vector<HostCase> hostCases(int abi);

void addMidMessageAborts(Scenarios& scenarios);

}  // namespace weft::functional
