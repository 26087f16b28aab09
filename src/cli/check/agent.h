// Carries out rank 0's orders on one host, each within its limit.
#pragma once

#include <optional>

#include "cli/check/wire.h"
#include "cli/launch/channel.h"
#include "cli/launch/child_process.h"
#include "weft/status.h"

namespace weft::cli {

class Agent {
 public:
  explicit Agent(bool verbose) : verbose_(verbose) {}

  Answer carryOut(const Order& order);
  // What ranks other than 0 do. It fails if the check does not finish, or finds fault with this host.
  Result<void> obey(Channel& rankZero, Seconds timeout);

 private:
  struct Probe {
    ChildProcess process;
    Channel channel;
  };

  Result<Answer> askProbe(const Order& order);
  [[nodiscard]] Result<Probe> startProbe(const Order& order) const;

  bool verbose_;
  std::optional<Probe> probe_;
};

}  // namespace weft::cli
