// A rank's side of the group protocol: it joins, connects to the reducers that the coordinator names, reports failures,
// and leaves. It owns the Pipeline, this rank's embedded Reducer and, in one rank, the Coordinator. It takes no lock.
#pragma once

#include "coll/coordinator/coordinator.h"
#include "coll/rank/aggregator_watch.h"
#include "coll/rank/pipeline.h"
#include "coll/rank/reducer_connector.h"

namespace weft::coll {

class Member {
 public:
  Member(Setup setup, std::unique_ptr<Connector> connector);

  // Returns whether anything moved. The caller must drive the transport.
  bool progress();
  // For a rank with nothing unfinished. It goes on through the same states until the others have caught up.
  void leave();
  // Ends the group for all ranks. From then on nothing reads or writes a call's memory.
  void abort(const Error& error);

  [[nodiscard]] const Setup& setup() const { return setup_; }
  [[nodiscard]] Pipeline& pipeline() { return pipeline_; }
  // It has had its first NewView.
  [[nodiscard]] bool formed() const { return pipeline_.plan().has_value(); }
  [[nodiscard]] bool ended() const { return state_ == State::EndedInOrder || state_ == State::Failed; }
  [[nodiscard]] bool endedInOrder() const { return state_ == State::EndedInOrder; }
  [[nodiscard]] const Error& endReason() const { return endReason_; }
  // It has ended, and has no message left to deliver to other ranks.
  [[nodiscard]] bool done() const { return ended() && !toCoordinator_ && !coordinator_; }
  // As in "embedded reducers" or "3 aggregators".
  [[nodiscard]] const std::string& mode() const { return mode_; }
  [[nodiscard]] size_t aggregatorCount() const { return aggregators_.size(); }
  // The id that the coordinator has given the group.
  [[nodiscard]] uint64_t group() const { return group_; }
  // How many the group began with, which is the same on all ranks. Zero also if they have too little memory to be of
  // use.
  [[nodiscard]] size_t firstAggregators() const { return firstAggregators_; }

 private:
  enum class State : uint8_t {
    Joining,       // has sent Join, and waits for the first Reconfigure
    Connecting,    // to this epoch's reducers
    AwaitingView,  // has sent its ConnectReport
    Running,       // sends shards
    Suspended,     // the pipeline has failed, or has drained; waits for Reconfigure or End
    EndedInOrder,  // a rank has left, and all have caught up with it
    Failed,        // any other end
  };

  static bool isLegal(State from, State to);
  void enter(State next);
  bool pollWatchAndCoordinator();
  void pollWatch(Time now);
  void progressConnecting();
  bool receiveFromCoordinator();
  void on(const Reconfigure& reconfigure);
  void on(const NewView& view);
  void on(const Pause& pause);
  void on(const Reshare& reshare);
  void on(const Drain& drain) { drainTo_ = drain.shards; }
  void on(const Closing& closing) { finalShardCount_ = closing.finished; }
  void on(const End& end) { stop(end.reason.error(), end.orderly ? State::EndedInOrder : State::Failed); }
  void reportFailure(const Pipeline::Failure& failure);
  [[nodiscard]] std::string describeLoss(const AggregatorInfo& aggregator, std::string_view cause) const;
  void stop(Error reason, State next = State::Failed);
  void disconnectReducers();
  [[nodiscard]] bool caughtUp() const { return finalShardCount_ && pipeline_.finished() >= *finalShardCount_; }

  const Setup setup_;
  const Time startedAt_ = setup_.clock->now();
  State state_ = State::Joining;
  uint32_t epoch_ = 0;
  uint64_t group_ = 0;
  Error endReason_;
  std::optional<uint64_t> finalShardCount_;  // known once some rank has left
  bool reportedCaughtUp_ = false;            // by Leaving or CaughtUp

  std::unique_ptr<Connector> connector_;
  std::shared_ptr<Connection> toCoordinator_;
  std::optional<Coordinator> coordinator_;
  Time lastPolledAt_{};
  std::optional<Reducer> reducer_;
  std::vector<uint32_t> rankByHandle_;                // filled in as ranks connect to `reducer_`
  std::optional<ReducerConnector> reducerConnector_;  // while Connecting or AwaitingView
  std::optional<Balancer> balancer_;                  // in the first rank, with several aggregators
  Pipeline pipeline_;
  std::optional<uint64_t> drainTo_;           // as in Drain
  std::vector<AggregatorInfo> aggregators_;   // of the last NewView, in its order
  std::optional<AggregatorWatch> watch_;      // unless the group began with embedded reducers
  std::vector<AggregatorId> candidates_;      // as last sent in this epoch
  std::vector<std::string> slowAggregators_;  // as last logged
  uint32_t mostSlots_ = 0;                    // of any view with aggregators
  bool embedded_ = false;                     // in this epoch
  std::string mode_;
  size_t firstAggregators_ = 0;
};

}  // namespace weft::coll
