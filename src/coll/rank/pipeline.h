// A rank's data path: cuts its collectives into shards, sends shard k to reducer k mod R, and receives the results.
//
// When an aggregator is lost, all ranks send again from the first shard whose result any rank lacks. With W for
// ShardPlan::maxInFlight, a ring of the last 2W inputs is enough for that, and needs no acknowledgements:
// - A rank sends shard k only when it has every result up to k - W.
// - So the result of shard k proves that all ranks have every result up to k - W.
// - A rank has therefore sent at most W shards beyond its own results, which are at most W beyond the slowest rank's.
#pragma once

#include "base/list.h"
#include "coll/rank/user_buffers.h"
#include "coll/reducer/reducer.h"

namespace weft::coll {

// One collective that a rank has started. It is in the pipeline's list until it has finished.
struct Call : base::Link<> {
  Collective collective;
  UserBuffers input;
  UserBuffers output;
  uint64_t bytesCut = 0;  // into shards so far
  bool finished = false;
};

class Pipeline {
 public:
  // The reducers of one epoch.
  struct Reducers {
    std::vector<std::shared_ptr<Connection>> connections;
    uint32_t slots = 0;            // at each reducer
    const Reducer* own = nullptr;  // this rank's, if they are embedded
    size_t ownIndex = 0;
  };

  struct Failure {
    std::optional<size_t> reducer;  // empty if replacing a reducer would not help
    Error error;
    bool reducerGaveReason = false;  // otherwise the error is only that of the connection to it
  };

  Pipeline(Transport& transport, uint32_t rank) : transport_(transport), rank_(rank) {}

  void enqueue(Call& call);
  // Sends the shards from number `from` on, even those that were sent before. The plan is the same in every epoch.
  Result<void> resume(const ShardPlan& plan, Reducers reducers, uint64_t from);
  // Disconnects from the reducers. Until `resume`, nothing reads or writes a call's memory.
  void halt();
  // The pipeline fails as soon as it would wait for a result from that reducer.
  void markDead(size_t reducer);
  // Returns whether anything moved.
  bool progress();

  [[nodiscard]] const std::optional<Failure>& failure() const { return failure_; }
  [[nodiscard]] const std::optional<ShardPlan>& plan() const { return plan_; }
  [[nodiscard]] uint64_t finished() const { return finished_; }
  [[nodiscard]] uint64_t replayableFrom() const { return replayableFrom_; }
  [[nodiscard]] bool idle() const { return calls_.empty(); }
  [[nodiscard]] bool uses(const UserRegistration& registration) const;

 private:
  struct Shard {
    ShardHeader header;
    Call* call = nullptr;  // null once the shard has its result
    Extent input;
    Extent output;
    bool outputStaged = false;
    Transfer headerSent;
    Transfer inputSent;
    Transfer result;
  };

  bool postNext();
  Result<void> cut(Shard& shard);
  void post(Shard& shard);
  bool completeOldest();
  void finish(Shard& shard);
  void recordFailureOf(size_t reducer);
  // Room for the shard that is being cut, in a ring of `places` shards that is allocated on first use.
  Result<Extent> stagingSpace(std::unique_ptr<RegisteredBuffer>& ring, uint64_t places, uint64_t bytes);

  Transport& transport_;
  const uint32_t rank_;
  std::optional<ShardPlan> plan_;
  base::List<Call> calls_;
  Call* nextToCut_ = nullptr;

  std::vector<Shard> ring_;  // the last 2W shards that were cut
  std::unique_ptr<RegisteredBuffer> headers_;
  std::unique_ptr<RegisteredBuffer> stagedInputs_;
  std::unique_ptr<RegisteredBuffer> stagedOutputs_;
  std::vector<bool> knownDead_;
  Reducers reducers_;  // declared after the buffers, so that its transfers end before they are freed

  // Counts of shards since the group formed. `resume` sets the first two back.
  uint64_t posted_ = 0;
  uint64_t completed_ = 0;  // whose transfers are all done
  uint64_t cut_ = 0;
  uint64_t finished_ = 0;        // whose result is in the caller's output
  uint64_t replayableFrom_ = 0;  // just past the last shard whose input was not copied
  uint64_t completedByOwnReducer_ = 0;
  std::optional<Failure> failure_;
};

}  // namespace weft::coll
