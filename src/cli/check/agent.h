// Carries out rank 0's tasks on one host. NICs are touched only in a child process, which is killed if a driver blocks.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "cli/check/wire.h"
#include "cli/launch/child_process.h"
#include "cli/outcome.h"

namespace weft::cli {

// How a rank ends, for a task that finishes the check.
Result<Outcome> conclude(const Task& finish);

class Agent {
 public:
  explicit Agent(bool verbose) : verbose_(verbose) {}

  Reply perform(const Task& task);
  // The main loop of the ranks other than 0. It fails if the check does not finish, or finds a fault on this host.
  Result<Outcome> serve(MessageSocket& rankZero, Seconds timeout);

 private:
  Result<Reply> askChild(const Task& task);

  bool verbose_;
  std::map<std::string, NicInfo> nics_;  // by name
  std::unique_ptr<ChildProcess> child_;
};

}  // namespace weft::cli
