#include "functional/gray/cluster.h"

#include <unistd.h>

#include "functional/collnet/collective.h"
#include "functional/harness/options.h"

namespace weft::functional {

Cluster::Cluster(Rank& self, int railCount, Pattern pattern)
    : self_(self), network_(self, rails(self, railCount, kGrayMbits)), job_(self) {
  network_.disableSegmentationOffload();
  const bool reduces = pattern == Pattern::AllReduce || pattern == Pattern::MeshAndAllReduce;
  const int ranks = self.count() - (reduces ? 1 : 0);
  const bool isRank = self.index() < ranks;
  if (reduces) {
    setVariable("WEFT_TOKEN", "secret");
    job_.addAggregator(ranks, isRank ? "" : job_.aggregators().emplace_back(railAddress(ranks, 0)).address());
  }
  const pid_t own = isRank ? getpid() : job_.aggregators().front().process();
  if (self.index() != 0) self.tell(0, own);
  for (int host = 0; self.index() == 0 && host < self.count(); ++host)
    processes_.push_back(host == 0 ? own : self.hear<pid_t>(host));

  if (isRank && pattern != Pattern::AllReduce) {
    exchange_.emplace(self, ranks, [&](int sender, int receiver) {
      if (pattern == Pattern::Incast) return receiver == 0;
      return pattern != Pattern::Star || sender == 0 || receiver == 0;
    });
  }
  if (isRank && reduces) group_.emplace(job_, inOrder(ranks));
  self.barrier();
}

// The group must still be on its aggregator: doing without would hide a fault on the way there.
Cluster::~Cluster() {
  self_.barrier();
  if (group_) group_->closeOn(job_.reducers());
  self_.barrier();
}

Result Cluster::step(size_t bytes) {
  for (const Aggregator& aggregator : job_.aggregators()) aggregator.checkRunning();
  const Result exchanged = exchange_ ? exchange_->step(bytes) : Result::Success;
  if (!group_ || exchanged != Result::Success) return exchanged;
  Collective sum(*group_, {.bytes = bytes});
  sum.start();
  napUntil("an all-reduce", [&] { return sum.poll(); });
  return sum.wait();
}

Result Cluster::drive(const Lockstep::Step& step, size_t bytes, const Script& script) {
  if (self_.index() != 0) return Lockstep::follow(self_, step);
  Lockstep traffic(self_, step, bytes);
  traffic.awaitStep();
  script(traffic);
  return traffic.result();
}

void Cluster::run(size_t bytes, const Script& script) {
  const auto checkedStep = [this](size_t size) {
    CHECK_OK(step(size));
    return Result::Success;
  };
  drive(checkedStep, bytes, script);
}

Result Cluster::tryRun(size_t bytes, const Script& script) {
  return drive([this](size_t size) { return step(size); }, bytes, script);
}

}  // namespace weft::functional
