// Notices when control packets wait for their acknowledgements much longer than they lately have. The traffic may have
// changed, or the rail may have become slow or lossy; only a RailTest tells which.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "link/timing.h"

namespace weft::link {

class WaitWatch {
 public:
  void note(Time wait) {
    ++window_.count;
    window_.sum += wait;
    if (wait >= kLongWait) window_.longSum += wait;
  }

  // True at the end of a window that was worse than usual. Unless `accept` follows, the next one is judged alike.
  bool tick(Time now) {
    if (now - windowAt_ < kWindow || window_.count == 0) return false;
    windowAt_ = now;
    const Window window = std::exchange(window_, {});
    latest_ = {window.sum / window.count, std::min(window.longSum, kWindow)};
    const auto decay = [](Time& usual, Time latest) { usual = std::max(usual - usual / 8, std::min(usual, latest)); };
    decay(usual_.mean, latest_.mean);
    decay(usual_.inLongWaits, latest_.inLongWaits);
    return latest_.mean > usual_.mean * 3 / 2 + kNoticeable ||
           latest_.inLongWaits > usual_.inLongWaits * 2 + kWindow / 16;
  }
  // The latest window counts as usual from now on.
  void accept() { usual_ = latest_; }

 private:
  static constexpr Time kWindow = 200ms;
  static constexpr Time kNoticeable = 150us;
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
  Level latest_;
  Level usual_;
};

}  // namespace weft::link
