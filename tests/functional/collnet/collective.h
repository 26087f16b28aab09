// Collectives whose every byte is checked: the result against the oracle, and the input and all around it for changes.
#pragma once

#include <functional>
#include <list>
#include <vector>

#include "functional/collnet/group.h"
#include "functional/harness/buffer.h"
#include "oracle/reduction.h"

namespace weft::functional {

struct Plan {
  Kind kind = Kind::AllReduce;
  size_t bytes = 0;  // of the window
  oracle::Type type = oracle::Type::Float32;
  oracle::Operation operation = oracle::Operation::Sum;
  size_t bytesPerRank = 0;
  size_t offset = 0;

  // These may differ between the ranks.
  bool inPlace = false;
  size_t parts = 1;  // of a window; cut without regard to elements, and some may be empty
  size_t misalignment = 0;
};
using Plans = std::vector<Plan>;

// Of all kinds, types and layouts. The same seed gives every rank the same calls, but not the same layouts.
Plans randomPlans(const Group& group, size_t count, size_t mostBytes, uint64_t seed = 0);

class Collective {
 public:
  // Registers memory and writes the input.
  Collective(Group& group, const Plan& plan);
  Collective(const Collective&) = delete;
  Collective& operator=(const Collective&) = delete;
  ~Collective() { deregister(); }

  // For cases that make a bad call.
  CollCall& call() { return call_; }

  Result start();
  // True once it has failed, or has finished and been found right.
  bool poll();
  Result wait(Place place = Place());
  // As NCCL aborts: the memory is gone right after deregMr.
  void abandon();
  // Ends the registration that the constructor made, which covers more than the call uses.
  void deregister();

 private:
  void layOut();
  void cutIntoParts(Bytes space, size_t gap);
  void verify();

  Group& group_;
  Plan plan_;
  size_t seed_;
  Buffer buffer_;
  void* registration_ = nullptr;
  CollCall call_;
  void* request_ = nullptr;
  Result result_ = Result::Success;
};

// Collectives that are in flight together.
class Batch {
 public:
  Batch(Group& group, const Plans& plans);  // starts them all

  // Polls them in an order of this rank's own, and returns the first error.
  Result wait(Place place = Place());
  void abandon();

 private:
  std::list<Collective> collectives_;
  uint64_t order_;
};

// Keeps eight in flight, as NCCL does, and returns the first error. `started` gets the index of each.
Result stream(Group& group, const Plans& plans, const std::function<void(size_t)>& started = {}, Place place = Place());
// A short stream of random plans, which must succeed.
void exercise(Group& group, Place place = Place());

}  // namespace weft::functional
