#include "functional/scenarios/other_traffic.h"

#include "functional/harness/network.h"

namespace weft::functional {

OtherTraffic::OtherTraffic(Rank& self)
    : self_(self),
      other_(1 - self.index()),
      comms_{connectRanks(self, 0, 1), connectRanks(self, 1, 0)},
      in_(comms_.at(static_cast<size_t>(other_)), messagesOf({8, 100'000})),
      out_(comms_.at(static_cast<size_t>(self.index())), messagesOf({8, 100'000})) {}

void OtherTraffic::checkOwnEnd(const std::function<void()>& disturbance) {
  const Log log;
  in_.awaitFlow();
  disturbance();
  checkPromise("the other traffic paused for", in_.awaitFlow(), 0.5);
  CHECK_EQ(log.warnings({hostName(other_)}).size(), 0);
}

void OtherTraffic::watchAsBystander() {
  self_.hear(other_);
  checkOwnEnd([&] { self_.hear(other_); });
  self_.hear(other_);  // which needs our stream until it has checked too
  self_.tell(other_);
}

void OtherTraffic::checkUndisturbedBy(const std::function<void()>& disturbance) {
  self_.tell(other_);
  checkOwnEnd([&] {
    disturbance();
    self_.tell(other_);
  });
  self_.tell(other_);
  self_.hear(other_);
}

}  // namespace weft::functional
