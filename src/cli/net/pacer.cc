#include "cli/net/pacer.h"

#include <sched.h>

#include "base/try.h"

namespace weft::cli {
namespace {

constexpr std::chrono::milliseconds kKeepAliveInterval{50};

}  // namespace

Result<void> Pacer::pace(const char* awaited, Clock::time_point start, Clock::time_point now) {
  if (group_ != nullptr && now - keptAlive_ > kKeepAliveInterval) {
    keptAlive_ = now;
    WEFT_TRY(group_->keepAlive());
  }
  if (now - start > limit_) {
    return fail(Status::RemoteError, "waited {} s ({}) for {}", limit_.count(), flag_, awaited);
  }
  // As NCCL's proxy does after a fruitless poll. Spinning first would add its length to the latency on a shared core.
  if (now != start) sched_yield();
  return {};
}

}  // namespace weft::cli
