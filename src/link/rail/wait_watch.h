// Notices when control packets, or the posts of lanes, wait for their confirmation longer than they lately have. The
// traffic may have changed, or the rail may have become slow or lossy; only a RailTest tells which.
#pragma once

#include <cstddef>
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
  // For a lane, where a wait is long or short only for its number of bytes.
  void note(Time wait, size_t bytes) {
    constexpr size_t kBytesOfAPacket = size_t{16} * 1024;
    window_.count += static_cast<int64_t>(1 + bytes / kBytesOfAPacket);
    window_.sum += wait;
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
