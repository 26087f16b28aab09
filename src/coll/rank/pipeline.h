// A rank's data path: cuts its collectives into shards, sends each to a reducer by their shares, and receives the
// results.
//
// When an aggregator is lost, all ranks send again from the first shard whose result any rank lacks. With W for
// ShardPlan::maxInFlight, a ring of the last 2W inputs is enough for that, and needs no acknowledgements:
// - A rank sends shard k only when it has every result up to k - W.
// - So the result of shard k proves that all ranks have every result up to k - W.
// - A rank has therefore sent at most W shards beyond its own results, which are at most W beyond the slowest rank's.
//
// Inputs on a GPU have no copy. So after an idle spell, none is sent until every aggregator has answered a Ping.
#pragma once

#include <deque>

#include "base/list.h"
#include "coll/rank/balancer.h"
#include "coll/rank/user_buffers.h"
#include "coll/reducer/reducer.h"

namespace weft::coll {

inline constexpr const char* kProcessHasEnded = "its process has ended";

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
    const Reducer* own = nullptr;  // this rank's, if they are embedded
    size_t ownIndex = 0;
    Balancer* balancer = nullptr;  // to be told how long results take
  };

  struct Failure {
    std::optional<size_t> reducer;  // empty if replacing a reducer would not help
    Error error;
    bool reducerGaveReason = false;  // otherwise the error is only that of the connection to it
  };

  Pipeline(Transport& transport, fabric::Clock& clock, uint32_t rank)
      : transport_(transport), clock_(clock), rank_(rank) {}

  void enqueue(Call& call);
  // Sends the shards from where the view says, even those that were sent before, in equal shares. The plan is the same
  // in every epoch.
  Result<void> resume(const NewView& view, Reducers reducers);
  // Cuts no more shards until `reshare` or `resume`.
  void pause();
  Result<void> reshare(const Reshare& reshare);
  // Disconnects from the reducers. Until `resume`, nothing reads or writes a call's memory.
  void halt();
  // The pipeline fails as soon as it would wait for a result from that reducer.
  void markDead(size_t reducer);
  // Returns whether anything moved.
  bool progress();

  [[nodiscard]] const std::optional<Failure>& failure() const { return failure_; }
  [[nodiscard]] const std::optional<ShardPlan>& plan() const { return plan_; }
  [[nodiscard]] uint64_t shardsCut() const { return cut_; }
  [[nodiscard]] uint64_t completed() const { return completed_; }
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
    uint16_t reducer = 0;
    std::optional<Time> postedAt;  // while the balancer waits for its result
  };

  // The way to one reducer.
  struct Path {
    std::shared_ptr<Connection> connection;
    uint32_t shardsInFlight = 0;
    bool knownDead = false;
    bool awaitsPing = false;
    std::optional<End> end{};
  };

  struct Order {
    uint64_t from;  // the first shard that it applies to
    std::vector<uint16_t> reducers;
  };

  bool postNext();
  Result<void> cut(Shard& shard);
  void takeBackFrom(uint64_t first);
  bool reducersAreKnownAlive();
  void post(Shard& shard, uint16_t reducer);
  TransferState testResult(Shard& shard);
  void timeResults();
  bool completeOldest();
  void finish(Shard& shard);
  static void readControl(Path& path);
  void recordFailureOf(size_t reducer);
  // Room for the shard that is being cut, in a ring of `places` shards that is allocated on first use.
  Result<Extent> stagingSpace(std::unique_ptr<p2p::RegisteredBuffer>& ring, uint64_t places, uint64_t bytes);

  Transport& transport_;
  fabric::Clock& clock_;
  const uint32_t rank_;
  std::optional<ShardPlan> plan_;
  base::List<Call> calls_;
  Call* nextToCut_ = nullptr;

  std::vector<Shard> ring_;  // the last 2W shards that were cut
  std::unique_ptr<p2p::RegisteredBuffer> headers_;
  std::unique_ptr<p2p::RegisteredBuffer> stagedInputs_;
  std::unique_ptr<p2p::RegisteredBuffer> stagedOutputs_;
  std::vector<Path> paths_;  // declared after the buffers, so that the transfers end before those are freed
  Start start_;
  const Reducer* own_ = nullptr;
  size_t ownIndex_ = 0;
  Balancer* balancer_ = nullptr;
  Time timedAt_{};
  std::deque<Order> orders_;  // the current one, and any that are to follow
  bool paused_ = false;

  // These three are only for pings.
  Time lastHeardAt_{};
  bool wasIdle_ = false;
  bool pinging_ = false;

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
