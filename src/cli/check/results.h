// The results of all trials, from which follow the pairs to try next and the NICs that are at fault. A trial is a
// stream each way between two hosts, on one rail.
//
// A trial cannot tell which of its ends is at fault. So a NIC counts as fast as its best trial, every NIC meets two
// partners, and one that looks bad meets partners that are known to be good.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "cli/check/rails.h"

namespace weft::cli {

using RankPair = std::pair<int, int>;

struct Trial {
  RankPair ranks;
  double gbit = 0;    // in the slower direction
  std::string error;  // empty if it finished
  Symptom symptom = Symptom::None;
  double loss = 0;  // the share of packets, in the worse direction
};

enum class Health : uint8_t { Good, Slow, Dead, Untested };

struct NicResult {
  Health health = Health::Untested;
  double gbit = 0;
  double usualGbit = 0;  // of comparable NICs
  std::string error{};
  bool certain = false;  // that a fault is its own: it met a good partner, or did not open
  Symptom symptom = Symptom::None;
  double loss = 1;  // in its best trial
  double leastLossOfPartners = 1;
};

class TrialResults {
 public:
  // Below `slowShare` of the usual rate, a NIC is slow.
  TrialResults(std::vector<Rail> rails, double slowShare);

  [[nodiscard]] const std::vector<Rail>& rails() const { return rails_; }

  // Disjoint pairs; none once there is nothing more to learn.
  [[nodiscard]] std::vector<RankPair> nextPairs(size_t rail) const;
  void record(size_t rail, Trial trial) { trials_[rail].push_back(std::move(trial)); }
  // A NIC that does not even open needs no partner to be judged.
  void recordBroken(size_t rail, int rank, std::string error) { broken_[rail][rank] = std::move(error); }
  void recordMemory(size_t rail, int rank, MemoryUse memory) { memory_[rail][rank] = std::move(memory); }
  // Plans no more trials for a host, and forgets its failed trials, so that they do not count against its partners.
  void retire(int rank);

  // By rank.
  [[nodiscard]] std::map<int, NicResult> nicResults(size_t rail) const;
  // By rank, for the NICs that opened.
  [[nodiscard]] const std::map<int, MemoryUse>& memory(size_t rail) const { return memory_[rail]; }
  // Failures between NICs that both did well with others.
  [[nodiscard]] std::vector<Trial> unexplainedFailures(size_t rail) const;

 private:
  [[nodiscard]] std::map<int, double> bestRates(size_t rail) const;

  std::vector<Rail> rails_;
  double slowShare_;
  std::vector<std::vector<Trial>> trials_;          // by rail
  std::vector<std::map<int, std::string>> broken_;  // by rail and rank
  std::vector<std::map<int, MemoryUse>> memory_;    // likewise
  std::set<int> retired_;
};

}  // namespace weft::cli
