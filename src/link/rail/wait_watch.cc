#include "link/rail/wait_watch.h"

#include <algorithm>

namespace weft::link {
namespace {

constexpr Time kWaitWindow = 200ms;
constexpr Time kNoticeableWait = 150us;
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

bool WaitWatch::callsForATest(Time now) {
  if (now - windowAt_ < kWaitWindow || window_.count == 0) return false;
  const Level latest{window_.sum / window_.count, std::min(window_.longSum, kWaitWindow)};
  const bool wasBusy = 4 * window_.sum >= now - windowAt_;
  skip(now);
  if (!wasBusy) return false;
  sink(usual_.mean, latest.mean);
  sink(usual_.inLongWaits, latest.inLongWaits);
  const bool isWorse = latest.mean > usual_.mean * 3 / 2 + kNoticeableWait ||
                       latest.inLongWaits > usual_.inLongWaits * 2 + kWaitWindow / 16;
  const bool isMuchWorse =
      latest.mean > usual_.mean * 3 + kNoticeableWait || latest.inLongWaits > usual_.inLongWaits * 2 + kWaitWindow / 6;
  if (!(isMuchWorse && takeTurn(whenMuchWorse_, now)) && !(isWorse && takeTurn(whenWorse_, now))) return false;
  usual_ = {std::max(usual_.mean, latest.mean), std::max(usual_.inLongWaits, latest.inLongWaits)};
  return true;
}

}  // namespace weft::link
