// One host's end of a trial, in a child process. The plugin is given only the NIC under test, or it would fail over to
// another.
#pragma once

#include <memory>

#include "cli/bench/pair.h"
#include "cli/check/wire.h"
#include "cli/net/connection.h"

namespace weft::cli {

class TrialEnd {
 public:
  Result<Reply> listen(const Task& task, const NicInfo& nic, nccl::Logger logger);
  Result<Reply> run(const Task& task);

  // After run() has failed.
  [[nodiscard]] Symptom symptom() const { return symptom_; }

 private:
  Result<Reply> moveData(const Task& task);
  Result<Reply> stream(const Task& task);
  Result<double> measureLoss(const Task& task);
  // Sends a message of that size, and returns the size of the other end's. They take turns, so only one is under way.
  Result<size_t> exchange(bool leads, size_t bytes);
  // Notes the symptom, and passes the result on.
  Result<Pair::Measurement> watch(const Pair& pair, Result<Pair::Measurement> result);

  NicInfo nic_;
  std::unique_ptr<NetPlugin> plugin_;
  Memory memory_;
  std::unique_ptr<Connection> connection_;
  Symptom symptom_ = Symptom::None;
};

}  // namespace weft::cli
