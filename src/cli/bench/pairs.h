// Messages between pairs of ranks. All pairs run at once, and a figure is their mean.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "cli/bench/contender.h"
#include "cli/bench/options.h"
#include "cli/bench/pair.h"

namespace weft::cli {

// Rank r leads rank r + size / 2, which is on another host when hosts have consecutive ranks. Of an odd number, the
// last rank has no partner.
std::optional<int> partnerOf(int rank, int size);

class Pairs final : public Contender {
 public:
  // Contenders that share `memory` need seeds of their own. `hosts` goes by rank.
  Pairs(NetPlugin& plugin, Group& group, Bytes memory, const BenchOptions& options, std::span<const std::string> hosts,
        uint64_t seed);

  Result<void> connect();
  Result<double> latency(size_t bytes) override { return measure(&Pair::latency, bytes); }
  Result<double> bandwidth(size_t bytes) override { return measure(&Pair::bandwidth, bytes); }

 private:
  Result<double> measure(Result<Pair::Figure> (Pair::*figure)(size_t), size_t bytes);

  Group& group_;
  Bytes memory_;
  const BenchOptions& options_;
  std::span<const std::string> hosts_;
  uint64_t seed_;
  std::optional<int> partner_;
  Connection connection_;
};

}  // namespace weft::cli
