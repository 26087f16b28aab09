// Traffic between ranks 0 and 1, which a fault of rank 2 must not disturb though they all share rank 1's NICs.
#pragma once

#include <functional>

#include "functional/scenarios/stream.h"

namespace weft::functional {

class OtherTraffic {
 public:
  explicit OtherTraffic(Rank& self);

  // Rank 0 does nothing else.
  void watchAsBystander();
  // For rank 1. The traffic must not pause at either end meanwhile, and no rail between them may be warned of.
  void checkUndisturbedBy(const std::function<void()>& disturbance);

 private:
  void checkOwnEnd(const std::function<void()>& disturbance);

  Rank& self_;
  int other_;
  std::array<Comm, 2> comms_;  // by sender
  Stream in_;
  Stream out_;
};

}  // namespace weft::functional
