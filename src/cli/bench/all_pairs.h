// Messages between pairs of ranks. All pairs run at once, and a result is their mean.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/try.h"
#include "cli/bench/candidate.h"
#include "cli/bench/pair.h"
#include "cli/bench/report.h"
#include "cli/console.h"
#include "cli/numbers.h"

namespace weft::cli {

// Rank r leads rank r + size / 2, which is on another host when hosts have consecutive ranks. Of an odd number, the
// last rank has no partner.
inline std::optional<int> partnerOf(int rank, int size) {
  const int pairs = size / 2;
  if (rank >= 2 * pairs) return std::nullopt;
  return rank < pairs ? rank + pairs : rank - pairs;
}

class AllPairs final : public Candidate {
 public:
  // Takes the options and the host names from `report`. Candidates that share `memory` need seeds of their own.
  AllPairs(NetPlugin& plugin, RankGroup& group, const Memory& memory, const BenchReport& report, uint64_t seed)
      : group_(group), memory_(memory), report_(report), seed_(seed), connection_(plugin, Deadline(group), memory) {}

  Result<void> connect() override {
    ListenHandle own{};
    if (partner_) own = WEFT_TRY(connection_.listen(report_.options.device));
    const std::vector<ListenHandle> handles = WEFT_TRY(exchangeHandles(group_, own));
    if (!partner_) return {};
    return connection_.connect(report_.options.device, handles[static_cast<size_t>(*partner_)]);
  }
  Result<double> latency(size_t bytes) override { return measure(&Pair::latency, bytes); }
  Result<double> bandwidth(size_t bytes) override { return measure(&Pair::bandwidth, bytes); }

 private:
  Result<double> measure(Result<Pair::Measurement> (Pair::*measurement)(size_t), size_t bytes) {
    Pair::Measurement own;
    if (partner_) {
      seed_ = scramble(seed_);
      const auto leader = static_cast<uint64_t>(std::min(group_.rank(), *partner_));
      Pair pair(connection_, memory_, report_.options.pass, group_.rank() < *partner_, seed_ + leader);
      const std::string& host = report_.hosts[static_cast<size_t>(*partner_)];
      own = WEFT_TRY(withContext(base::format("with rank {} on {}", *partner_, host), (pair.*measurement)(bytes)));
    }
    return mean(WEFT_TRY(group_.gatherNumbers(own)));
  }

  RankGroup& group_;
  const Memory& memory_;
  const BenchReport& report_;
  uint64_t seed_;
  std::optional<int> partner_ = partnerOf(group_.rank(), group_.size());
  Connection connection_;
};

}  // namespace weft::cli
