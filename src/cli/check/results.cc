#include "cli/check/results.h"

#include <algorithm>
#include <tuple>

namespace weft::cli {
namespace {

constexpr size_t kPartnersNeeded = 2;
constexpr size_t kMostTrials = 5;  // per NIC

// The median. Of two in the middle it takes the faster, so that if half of the NICs are good, they set the standard.
double usualOf(std::vector<double> rates) {
  std::sort(rates.begin(), rates.end());
  return rates.empty() ? 0 : rates[rates.size() / 2];
}

// What the planning of the next round knows of a NIC.
struct NicHistory {
  [[nodiscard]] bool suspect() const { return health == Health::Slow || health == Health::Dead; }

  int rank = 0;
  Health health = Health::Untested;
  std::vector<int> partners{};
  std::set<int> livingPartners{};
  size_t goodPartners = 0;
  bool needsTrial = false;
  bool paired = false;
};

// A partner that is dead tells nothing of a NIC's speed, so it does not count.
bool needsTrial(const NicHistory& nic, size_t others, size_t living) {
  if (nic.partners.size() >= std::min(kMostTrials, others + 1)) return false;
  if (nic.suspect()) return nic.goodPartners < kPartnersNeeded;
  return nic.livingPartners.size() < std::clamp<size_t>(living - 1, 1, kPartnersNeeded);
}

// Lower is better. Other things being equal, the partner is half the list away, and so behind another switch.
auto costOfPairing(const NicHistory& nic, const NicHistory& partner, size_t stepsFromOpposite) {
  const bool met = std::count(nic.partners.begin(), nic.partners.end(), partner.rank) > 0;
  const bool metAndBad = met && partner.health != Health::Good;
  return std::tuple(metAndBad, partner.health == Health::Dead, nic.suspect() && partner.suspect(), met,
                    !partner.needsTrial, stepsFromOpposite);
}

std::optional<RankPair> pairUp(std::vector<NicHistory>& nics, size_t place) {
  NicHistory& nic = nics[place];
  NicHistory* best = nullptr;
  size_t bestSteps = 0;
  for (size_t steps = 0; steps < nics.size(); ++steps) {
    NicHistory& other = nics[(place + nics.size() / 2 + steps) % nics.size()];
    if (other.paired || &other == &nic) continue;
    if (best != nullptr && costOfPairing(nic, other, steps) >= costOfPairing(nic, *best, bestSteps)) continue;
    best = &other;
    bestSteps = steps;
  }
  if (best == nullptr) return std::nullopt;
  nic.paired = best->paired = true;
  return RankPair(nic.rank, best->rank);
}

}  // namespace

TrialResults::TrialResults(std::vector<Rail> rails, double slowShare)
    : rails_(std::move(rails)),
      slowShare_(slowShare),
      trials_(rails_.size()),
      broken_(rails_.size()),
      memory_(rails_.size()) {}

std::vector<RankPair> TrialResults::nextPairs(size_t rail) const {
  const std::map<int, NicResult> known = nicResults(rail);
  std::map<int, std::vector<int>> partners;
  for (const Trial& trial : trials_[rail]) {
    partners[trial.ranks.first].push_back(trial.ranks.second);
    partners[trial.ranks.second].push_back(trial.ranks.first);
  }
  std::vector<NicHistory> nics;
  size_t living = 0;
  for (const auto& [rank, result] : known) {
    if (retired_.contains(rank) || broken_[rail].contains(rank)) continue;
    NicHistory& nic = nics.emplace_back(NicHistory{rank, result.health, partners[rank]});
    for (const int partner : nic.partners) {
      if (known.at(partner).health != Health::Dead) nic.livingPartners.insert(partner);
      if (known.at(partner).health == Health::Good) ++nic.goodPartners;
    }
    if (nic.health != Health::Dead) ++living;
  }
  for (NicHistory& nic : nics) nic.needsTrial = needsTrial(nic, nics.size() - 1, living);

  std::vector<RankPair> pairs;
  // Untested NICs choose first, or slow and dead ones could take all partners in every round.
  for (const Health turn : {Health::Untested, Health::Dead, Health::Slow, Health::Good}) {
    for (size_t place = 0; place < nics.size(); ++place) {
      if (nics[place].health != turn || !nics[place].needsTrial || nics[place].paired) continue;
      if (const std::optional<RankPair> pair = pairUp(nics, place)) pairs.push_back(*pair);
    }
  }
  return pairs;
}

void TrialResults::retire(int rank) {
  if (!retired_.insert(rank).second) return;
  for (std::vector<Trial>& trials : trials_) {
    std::erase_if(trials, [rank](const Trial& trial) {
      return !trial.error.empty() && (trial.ranks.first == rank || trial.ranks.second == rank);
    });
  }
}

// A NIC is compared with the others on its rail, and with all that claim its speed, in case its whole rail is slow.
std::map<int, NicResult> TrialResults::nicResults(size_t rail) const {
  std::vector<double> onRail;
  std::map<uint32_t, std::vector<double>> bySpeed;
  for (size_t other = 0; other < rails_.size(); ++other) {
    for (const auto& [rank, gbit] : bestRates(other)) {
      bySpeed[rails_[other].nics.at(rank).speedMbps].push_back(gbit);
      if (other == rail) onRail.push_back(gbit);
    }
  }
  const double usualOnRail = usualOf(onRail);
  std::map<uint32_t, double> usual;
  for (const auto& [speed, rates] : bySpeed) usual[speed] = std::max(usualOnRail, usualOf(rates));

  std::map<int, NicResult> all;
  for (const auto& [rank, nic] : rails_[rail].nics) all[rank].usualGbit = usual[nic.speedMbps];
  for (const auto& [rank, gbit] : bestRates(rail)) {
    NicResult& result = all[rank];
    result.gbit = gbit;
    result.health = gbit < result.usualGbit * slowShare_ ? Health::Slow : Health::Good;
  }
  for (const Trial& trial : trials_[rail]) {
    if (!trial.error.empty()) continue;
    for (const int rank : {trial.ranks.first, trial.ranks.second})
      all[rank].loss = std::min(all[rank].loss, trial.loss);
  }
  for (const Trial& trial : trials_[rail]) {
    for (const auto& [own, partner] : {trial.ranks, RankPair(trial.ranks.second, trial.ranks.first)}) {
      NicResult& result = all[own];
      if (result.health == Health::Untested) result.health = Health::Dead;
      if (result.health == Health::Dead && trial.symptom >= result.symptom) {
        result.error = trial.error;
        result.symptom = trial.symptom;
      }
      result.leastLossOfPartners = std::min(result.leastLossOfPartners, all[partner].loss);
      result.certain = result.certain || all[partner].health == Health::Good;
    }
  }
  for (const auto& [rank, error] : broken_[rail]) all[rank] = {Health::Dead, 0, 0, error, true};
  return all;
}

std::vector<Trial> TrialResults::unexplainedFailures(size_t rail) const {
  const std::map<int, NicResult> known = nicResults(rail);
  std::vector<Trial> failures;
  for (const Trial& trial : trials_[rail]) {
    const auto isGood = [&](int rank) { return known.at(rank).health == Health::Good; };
    if (!trial.error.empty() && isGood(trial.ranks.first) && isGood(trial.ranks.second)) failures.push_back(trial);
  }
  return failures;
}

// By rank, for the NICs that finished a trial.
std::map<int, double> TrialResults::bestRates(size_t rail) const {
  std::map<int, double> best;
  for (const Trial& trial : trials_[rail]) {
    if (!trial.error.empty()) continue;
    for (const int rank : {trial.ranks.first, trial.ranks.second}) best[rank] = std::max(best[rank], trial.gbit);
  }
  return best;
}

}  // namespace weft::cli
