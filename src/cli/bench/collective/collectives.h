// Times an algorithm on all ranks. As in pair.h, an untimed pass checks every element, and a timed one checks the
// markers of every operation and, once the clock has stopped, every element of the last ones.
//
// All ranks must start equally many operations, so a timed pass is repeated with more until it lasts long enough.
#pragma once

#include <cstdint>
#include <map>
#include <memory>

#include "cli/bench/candidate.h"
#include "cli/bench/collective/values.h"
#include "cli/net/deadline.h"

namespace weft::cli {

class Collectives final : public Candidate {
 public:
  static size_t memoryNeeded(const BenchOptions& options, int ranks);

  // Candidates that share `memory` need seeds of their own.
  Collectives(std::unique_ptr<Algorithm> algorithm, RankGroup& group, const Memory& memory, const BenchOptions& options,
              uint64_t seed);

  Result<void> connect() override { return algorithm_->connect(group_, options_.device, memory_); }
  // The time of one operation, when each waits for the one before.
  Result<double> latency(size_t bytes) override;
  // The size of the whole array over the time per operation.
  Result<double> bandwidth(size_t bytes) override;

 private:
  struct Pass {
    Workload workload;
    size_t depth = 1;  // operations in flight
    uint64_t count = 0;
    Coverage coverage = Coverage::Whole;
  };

  Result<Seconds> timePerOperation(size_t bytes, size_t depth);
  Result<Seconds> timedPass(const Pass& pass);
  Result<void> runOperations(const Pass& pass);
  [[nodiscard]] bool touches(Coverage coverage) const { return coverage == Coverage::Whole || options_.pass.marks; }
  [[nodiscard]] Result<void> write(const Pass& pass, uint64_t sequence, Coverage coverage) const;
  [[nodiscard]] Result<void> check(const Pass& pass, uint64_t sequence, Coverage coverage) const;
  [[nodiscard]] Operands operandsOf(const Pass& pass, uint64_t sequence) const;
  [[nodiscard]] Keys keysOf(const Pass& pass, uint64_t sequence) const;

  std::unique_ptr<Algorithm> algorithm_;
  RankGroup& group_;
  const Memory& memory_;
  const BenchOptions& options_;
  Deadline deadline_;
  uint64_t background_;                                   // the key of this pass; operation n has this plus n + 1
  std::map<std::pair<size_t, size_t>, uint64_t> counts_;  // operations per timed pass, by size and depth
};

}  // namespace weft::cli
