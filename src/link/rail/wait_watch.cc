#include "link/rail/wait_watch.h"

#include <algorithm>

namespace weft::link {
namespace {

constexpr Time kWaitWindow = 200ms;
constexpr Time kNoticeableWait = 150us;
constexpr Time kBadFirstWait = 10ms;
constexpr Time kCalmAfter = 10s;

// What is usual sinks towards the latest value over some seconds.
void sink(Time& usual, Time latest) { usual = std::max(usual - usual / 16, std::min(usual, latest)); }

bool takeTurn(base::Backoff& tests, Time now) {
  if (!tests.due(now)) return false;
  if (now - tests.nextTry() > kCalmAfter) tests.reset();
  tests.noteFailure(now);
  return true;
}

}  // namespace

WaitWatch::Verdict WaitWatch::judge(Time now) {
  if (now - windowAt_ < kWaitWindow || window_.count == 0) return Verdict::Usual;
  const Level latest{window_.sum / window_.count, std::min(window_.longSum, kWaitWindow)};
  const bool wasBusy = 4 * window_.sum >= now - windowAt_;
  skip(now);
  if (!wasBusy) return Verdict::Usual;
  sink(usual_.mean, latest.mean);
  sink(usual_.inLongWaits, latest.inLongWaits);
  const bool isWorse = latest.mean > usual_.mean * 3 / 2 + kNoticeableWait ||
                       latest.inLongWaits > usual_.inLongWaits * 2 + kWaitWindow / 16;
  const bool isMuchWorse = !hasJudged_ ? latest.mean > kBadFirstWait
                                       : latest.mean > usual_.mean * 3 + kNoticeableWait ||
                                             latest.inLongWaits > usual_.inLongWaits * 2 + kWaitWindow / 6;
  const Verdict verdict = isMuchWorse && takeTurn(whenMuchWorse_, now) ? Verdict::MuchWorse
                          : isWorse && takeTurn(whenWorse_, now)       ? Verdict::Worse
                                                                       : Verdict::Usual;
  if (verdict != Verdict::Usual || !hasJudged_) {
    usual_ = {std::max(usual_.mean, latest.mean), std::max(usual_.inLongWaits, latest.inLongWaits)};
  }
  hasJudged_ = true;
  return verdict;
}

}  // namespace weft::link
