#include "cli/check/ledger.h"

#include <algorithm>
#include <tuple>

namespace weft::cli {
namespace {

constexpr size_t kPartnersNeeded = 2;
constexpr size_t kMostTrials = 5;  // per NIC

// Of two in the middle it takes the faster, so that a half that is good sets the standard.
double usualOf(std::vector<double> rates) {
  std::sort(rates.begin(), rates.end());
  return rates.empty() ? 0 : rates[rates.size() / 2];
}

// A NIC while the next round is planned.
struct Candidate {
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
bool needsTrial(const Candidate& nic, size_t others, size_t living) {
  if (nic.partners.size() >= std::min(kMostTrials, others + 1)) return false;
  if (nic.suspect()) return nic.goodPartners < kPartnersNeeded;
  return nic.livingPartners.size() < std::clamp<size_t>(living - 1, 1, kPartnersNeeded);
}

// Lower is better. Other things being equal, the partner is half the list away, and so behind another switch.
auto drawbacks(const Candidate& seeker, const Candidate& partner, size_t stepsFromOpposite) {
  const bool met = std::count(seeker.partners.begin(), seeker.partners.end(), partner.rank) > 0;
  const bool metAndBad = met && partner.health != Health::Good;
  return std::tuple(metAndBad, partner.health == Health::Dead, seeker.suspect() && partner.suspect(), met,
                    !partner.needsTrial, stepsFromOpposite);
}

std::optional<RankPair> pairUp(std::vector<Candidate>& nics, size_t place) {
  Candidate& seeker = nics[place];
  Candidate* best = nullptr;
  size_t bestSteps = 0;
  for (size_t steps = 0; steps < nics.size(); ++steps) {
    Candidate& other = nics[(place + nics.size() / 2 + steps) % nics.size()];
    if (other.paired || &other == &seeker) continue;
    if (best != nullptr && drawbacks(seeker, other, steps) >= drawbacks(seeker, *best, bestSteps)) continue;
    best = &other;
    bestSteps = steps;
  }
  if (best == nullptr) return std::nullopt;
  seeker.paired = best->paired = true;
  return RankPair(seeker.rank, best->rank);
}

}  // namespace

Ledger::Ledger(std::vector<Rail> rails, double slowShare)
    : rails_(std::move(rails)), slowShare_(slowShare), trials_(rails_.size()), broken_(rails_.size()) {}

std::vector<RankPair> Ledger::nextPairs(size_t rail) const {
  const std::map<int, Standing> known = standings(rail);
  std::map<int, std::vector<int>> partners;
  for (const Trial& trial : trials_[rail]) {
    partners[trial.ranks.first].push_back(trial.ranks.second);
    partners[trial.ranks.second].push_back(trial.ranks.first);
  }
  std::vector<Candidate> nics;
  size_t living = 0;
  for (const auto& [rank, standing] : known) {
    if (retired_.contains(rank) || broken_[rail].contains(rank)) continue;
    Candidate& nic = nics.emplace_back(Candidate{rank, standing.health, partners[rank]});
    for (const int partner : nic.partners) {
      if (known.at(partner).health != Health::Dead) nic.livingPartners.insert(partner);
      if (known.at(partner).health == Health::Good) ++nic.goodPartners;
    }
    if (nic.health != Health::Dead) ++living;
  }
  for (Candidate& nic : nics) nic.needsTrial = needsTrial(nic, nics.size() - 1, living);

  std::vector<RankPair> pairs;
  // The untested choose first, or suspects could leave one of them out round after round.
  for (const Health turn : {Health::Untested, Health::Dead, Health::Slow, Health::Good}) {
    for (size_t place = 0; place < nics.size(); ++place) {
      if (nics[place].health != turn || !nics[place].needsTrial || nics[place].paired) continue;
      if (const std::optional<RankPair> pair = pairUp(nics, place)) pairs.push_back(*pair);
    }
  }
  return pairs;
}

void Ledger::retire(int rank) {
  if (!retired_.insert(rank).second) return;
  for (std::vector<Trial>& trials : trials_) {
    std::erase_if(trials, [rank](const Trial& trial) {
      return !trial.error.empty() && (trial.ranks.first == rank || trial.ranks.second == rank);
    });
  }
}

// A NIC is held to the others on its rail, and to all that claim its speed, in case its whole rail is slow.
std::map<int, Standing> Ledger::standings(size_t rail) const {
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

  std::map<int, Standing> all;
  for (const auto& [rank, nic] : rails_[rail].nics) all[rank].usualGbit = usual[nic.speedMbps];
  for (const auto& [rank, gbit] : bestRates(rail)) {
    Standing& standing = all[rank];
    standing.gbit = gbit;
    standing.health = gbit < standing.usualGbit * slowShare_ ? Health::Slow : Health::Good;
  }
  for (const Trial& trial : trials_[rail]) {
    for (const auto& [own, partner] : {trial.ranks, RankPair(trial.ranks.second, trial.ranks.first)}) {
      Standing& standing = all[own];
      if (standing.health == Health::Untested) standing.health = Health::Dead;
      if (standing.health == Health::Dead) standing.error = trial.error;
      standing.certain = standing.certain || all[partner].health == Health::Good;
    }
  }
  for (const auto& [rank, error] : broken_[rail]) all[rank] = {Health::Dead, 0, 0, error, true};
  return all;
}

std::vector<Trial> Ledger::unexplainedFailures(size_t rail) const {
  const std::map<int, Standing> known = standings(rail);
  std::vector<Trial> failures;
  for (const Trial& trial : trials_[rail]) {
    const auto isGood = [&](int rank) { return known.at(rank).health == Health::Good; };
    if (!trial.error.empty() && isGood(trial.ranks.first) && isGood(trial.ranks.second)) failures.push_back(trial);
  }
  return failures;
}

// By rank, for the NICs that finished a trial.
std::map<int, double> Ledger::bestRates(size_t rail) const {
  std::map<int, double> best;
  for (const Trial& trial : trials_[rail]) {
    if (!trial.error.empty()) continue;
    for (const int rank : {trial.ranks.first, trial.ranks.second}) best[rank] = std::max(best[rank], trial.gbit);
  }
  return best;
}

}  // namespace weft::cli
