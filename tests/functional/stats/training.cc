#include "functional/stats/training.h"

#include <algorithm>
#include <vector>

namespace weft::functional {
namespace {

constexpr size_t kSlots = 4;
constexpr size_t kSlotBytes = 80 * kKiB;  // above the eager limit, so that senders wait too
constexpr Seconds kBetweenPolls = 0.002;

// Few are large, to spare the CPUs.
Slice pieceOf(const Memory& memory, size_t index) {
  return memory.slice(index % kSlots * kSlotBytes, index % 8 == 0 ? kSlotBytes : kKiB);
}

}  // namespace

Training::Training(Rank& self, Seconds computing)
    : pieces_(std::max(static_cast<size_t>(self.count()) - 1, kSlots)),
      computing_(computing),
      ring_(self),
      source_(ring_.out, kSlots * kSlotBytes),
      target_(ring_.in, kSlots * kSlotBytes) {
  self.barrier();
  thread_ = std::thread([this] {
    while (!stopping_) conduct_ == Conduct::PostsNothing ? sleepFor(kBetweenPolls) : step();
  });
}

void Training::awaitSteps(int steps) const {
  const int first = steps_;
  waitFor("more steps", [&] { return steps_ >= first + steps; });
}

void Training::stop() {
  stopping_ = true;
  if (thread_.joinable()) thread_.join();
}

// After an error it goes on waiting, as a job does whose watchdog has not noticed.
void Training::step() {
  const Conduct conduct = conduct_;
  const Seconds computedAt = now() + computing_ * (conduct == Conduct::Slow ? 1.2 : 1);
  std::vector<Request> sends;
  std::vector<Request> receives;
  const auto countFinished = [](std::vector<Request>& requests) {
    const auto isOver = [](Request& request) { return request.poll() && request.result() == Result::Success; };
    return static_cast<size_t>(std::ranges::find_if_not(requests, isOver) - requests.begin());
  };
  for (; !stopping_; sleepFor(kBetweenPolls)) {
    const size_t sent = countFinished(sends);
    const size_t received = countFinished(receives);
    if (sent == pieces_ && received == pieces_) break;
    const bool computes = now() < computedAt || (conduct == Conduct::StuckGpu && conduct_ == conduct);
    while (!computes && sends.size() < std::min({pieces_, received + 1, sent + kSlots})) {
      sends.push_back(ring_.out.post(pieceOf(source_, sends.size())));
    }
    // A slot is free again once its piece has been passed on.
    while (receives.size() < std::min(pieces_, std::max<size_t>(sends.size(), 1) - 1 + kSlots)) {
      receives.push_back(ring_.in.post(pieceOf(target_, receives.size())));
    }
  }
  ++steps_;
}

}  // namespace weft::functional
