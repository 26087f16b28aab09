// Ranks that exchange data all go at the pace of the slowest. That one waits least, by as much as it is slower.
#include <algorithm>
#include <functional>

#include "base/text.h"
#include "cli/numbers.h"
#include "cli/stats/job.h"

namespace weft::cli {
namespace {

// Shares of the time. A rank that computes 20% longer has the others wait for 17% more.
constexpr double kClearGap = 0.05;
constexpr double kConfirmingGap = 0.02;
// A shorter time may show one late step, and not a slow rank.
constexpr double kLeastSeconds = 2.5;

struct Outliers {
  std::vector<const SeenProcess*> ranks;  // the one that waits least first
  double share = 0;                       // its own
  double usualShare = 0;
};

// Those below the widest gap in the lower half, if that gap is wide enough, and wider than the spread of the rest.
std::optional<Outliers> findLeastWaiting(std::vector<const SeenProcess*> ranks, double leastGap,
                                         const std::function<double(const SeenProcess*)>& shareOf) {
  std::ranges::stable_sort(ranks, {}, shareOf);
  size_t count = 0;
  for (size_t below = 1; below <= ranks.size() / 2; ++below) {
    const double gap = shareOf(ranks[below]) - shareOf(ranks[below - 1]);
    if (gap < leastGap) continue;
    leastGap = gap;
    count = below;
  }
  if (count == 0) return std::nullopt;
  const auto quartile = [&](size_t which) { return shareOf(ranks[count + (ranks.size() - count) * which / 4]); };
  if (leastGap < quartile(3) - quartile(1)) return std::nullopt;
  const double usual = quartile(2);
  ranks.resize(count);
  return Outliers{ranks, shareOf(ranks.front()), usual};
}

template <class Figure>
double medianOver(JobRanks ranks, Figure figureOf) {
  std::vector<double> figures;
  for (const SeenProcess* rank : ranks) figures.push_back(static_cast<double>(std::invoke(figureOf, *rank)));
  return median(figures);
}

// Ranks with another part in the job, such as the ends of a pipeline, wait differently without being slow.
std::vector<const SeenProcess*> withUsualTraffic(JobRanks ranks) {
  const double sent = medianOver(ranks, &SeenProcess::sentBytes);
  const double received = medianOver(ranks, &SeenProcess::receivedBytes);
  const auto isNear = [](uint64_t bytes, double usual) {
    return static_cast<double>(bytes) > usual / 2 && static_cast<double>(bytes) < usual * 2;
  };
  std::vector<const SeenProcess*> alike;
  for (const SeenProcess* rank : ranks) {
    if (isNear(rank->sentBytes, sent) && isNear(rank->receivedBytes, received)) alike.push_back(rank);
  }
  return alike;
}

JobFinding blameStraggler(const Outliers& found, std::string_view when) {
  const stats::Identity& slowest = found.ranks.front()->identity;
  JobFinding finding{JobFinding::Kind::Straggler,
                     base::format("{} is a straggler: {}, it waited {:.0f}% of the time and the others {:.0f}%",
                                  shortName(slowest), when, 100 * found.share, 100 * found.usualShare),
                     slowest};
  std::vector<std::string> others;
  for (const SeenProcess* rank : std::span(found.ranks).subspan(1)) others.push_back(shortName(rank->identity));
  if (!others.empty()) finding.message += ". These wait little too: " + listOfSome(others);
  return finding;
}

}  // namespace

std::optional<JobFinding> findStraggler(JobRanks ranks, bool isHung) {
  const std::vector<const SeenProcess*> alike = withUsualTraffic(ranks);
  if (alike.size() < 2) return std::nullopt;
  // The start of a job and a hang are one long wait each, and say nothing of a rank's speed.
  const double life = medianOver(alike, [](const SeenProcess& rank) { return rank.uptime - rank.unusualWaits; });
  const auto overLife = [&](double gap) {
    return findLeastWaiting(alike, gap,
                            [&](const SeenProcess* rank) { return rank->usualWaits / std::max(life, 1.0); });
  };
  const double interval = (*std::ranges::min_element(alike, {}, &SeenProcess::interval))->interval;
  const std::optional<Outliers> lately =
      isHung || interval == 0 ? std::nullopt
                              : findLeastWaiting(alike, kClearGap, std::mem_fn(&SeenProcess::waitingShare));
  if (lately) {
    const std::optional<Outliers> before = overLife(kConfirmingGap);
    if (interval >= kLeastSeconds || (before && std::ranges::count(before->ranks, lately->ranks.front()) > 0)) {
      return blameStraggler(*lately, base::format("in the last {:.1f} s", interval));
    }
  }
  const std::optional<Outliers> always = life >= kLeastSeconds ? overLife(kClearGap) : std::nullopt;
  return always ? std::optional(blameStraggler(*always, "since the job began")) : std::nullopt;
}

}  // namespace weft::cli
