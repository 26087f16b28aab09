// Notices when control packets wait for their acknowledgements longer than they lately have. The traffic may have
// changed, or the rail may have become slow or lossy; only a RailTest tells which.
#pragma once

#include <cstdint>

#include "base/backoff.h"
#include "link/timing.h"

namespace weft::link {

class WaitWatch {
 public:
  enum class Verdict : uint8_t { Usual, Worse, MuchWorse };

  void note(Time wait) {
    ++window_.count;
    window_.sum += wait;
    if (wait >= kLongWait) window_.longSum += wait;
  }
  // Forgets the waits of the present window, which a test has disturbed.
  void skip(Time now) {
    window_ = {};
    windowAt_ = now;
  }
  // At the end of a window: whether that is worth a test. The more often one was, the longer the next must wait.
  Verdict judge(Time now);

 private:
  // Longer than a peer delays an acknowledgement, and shorter than TCP takes to repair the loss of a last packet.
  static constexpr Time kLongWait = 12ms;

  struct Window {
    int64_t count = 0;
    Time sum{};
    Time longSum{};
  };
  struct Level {
    Time mean{};
    Time inLongWaits{};
  };

  Window window_;
  Time windowAt_{};
  Level usual_;
  bool hasJudged_ = false;
  base::Backoff whenWorse_{1s, 64s};
  base::Backoff whenMuchWorse_{250ms, 8s};
};

}  // namespace weft::link
