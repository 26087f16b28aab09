// Makes a group's decisions, so that all ranks get the same ones: whether it forms, who reduces which shards,
// where they resume after a change of reducers, and why it ends. It runs in the rank with the first handle, and no data
// passes through it.
#pragma once

#include <map>
#include <set>

#include "coll/connection.h"

namespace weft::coll {

class Coordinator {
 public:
  enum class State : uint8_t {
    Joining,        // waits for every rank's Join
    Reconfiguring,  // has sent Reconfigure, and waits for every rank's ConnectReport
    Running,        // has sent NewView or Reshare
    Pausing,        // has sent Pause, and waits for every rank's Paused
    Draining,       // has sent Drain, and waits for every rank's Drained
    Ended,          // has sent End
  };

  // The timeouts are as in Setup.
  Coordinator(fabric::Clock& clock, uint32_t ranks, uint64_t groupId, Time connectTimeout, Time closeTimeout = {});

  void addRank(const RankInfo& sender, std::unique_ptr<Connection> connection);
  // Returns whether a message arrived.
  bool progress();
  void end(const Error& error);
  void on(uint32_t rank, const Leaving& leaving);
  // Only while Running. The shares are dropped if the reducers are to change.
  void changeShares(std::vector<Share> shares);

  [[nodiscard]] State state() const { return state_; }
  [[nodiscard]] const Error& endReason() const { return endReason_; }
  // It has ended, and every rank has disconnected.
  [[nodiscard]] bool done() const;

 private:
  struct Rank {
    std::unique_ptr<Connection> connection;
    std::optional<Join> join;
    std::optional<ConnectReport> report;  // for this epoch
    std::set<AggregatorId> candidates{};  // for this epoch
    std::optional<uint64_t> pausedAt{};
    bool drained = false;
    bool caughtUp = false;  // with the first rank that left
    bool disconnected = false;
  };

  void enter(State next);
  bool receiveFrom(uint32_t rank);
  void on(uint32_t rank, const Join& join) { ranks_[rank].join = join; }
  void on(uint32_t rank, const ConnectReport& report);
  void on(uint32_t rank, const FailureReport& report);
  void on(uint32_t rank, const Departure& departure);
  void on(uint32_t rank, const Candidates& candidates);
  void on(uint32_t rank, const Paused& paused);
  void on(uint32_t rank, const Drained& drained);
  void on(uint32_t rank, const CaughtUp& /*caughtUp*/) { ranks_[rank].caughtUp = firstLeaver_.has_value(); }

  void chooseMode();
  void progressChange();
  void pause();
  void endPause();
  void changeReducers();
  void reconfigure(bool embedded, AggregatorIds aggregators = {});
  void chooseReducers();
  void sendView(AggregatorIds aggregators, uint64_t reducerBytes);
  [[nodiscard]] bool hasView(uint32_t epoch) const;
  [[nodiscard]] bool reducersAreToChange() const { return !departed_.empty() || !newcomers_.empty(); }
  [[nodiscard]] bool allCaughtUp() const;
  [[nodiscard]] uint64_t lowestReported(uint64_t ConnectReport::*field) const;
  [[nodiscard]] std::string namesOfAbsent() const;
  template <class Predicate>
  [[nodiscard]] std::optional<uint32_t> findRank(Predicate holds) const;
  template <class Message>
  void broadcast(const Message& message);

  fabric::Clock& clock_;
  const uint64_t groupId_;
  const Time connectTimeout_;
  const Time closeTimeout_;
  Time deadline_;  // applies only until the first NewView
  std::vector<Rank> ranks_;
  State state_ = State::Joining;
  Error endReason_;
  uint32_t epoch_ = 0;
  bool embedded_ = false;
  std::optional<ShardPlan> plan_;  // set by the first NewView
  uint32_t firstSlots_ = 0;
  std::vector<AggregatorId> view_;
  std::map<AggregatorId, std::string> departed_;  // from the view, each with a warning
  std::vector<AggregatorId> newcomers_;           // the candidates of every rank
  std::vector<Share> nextShares_;
  std::string warning_;  // for the next NewView
  std::optional<uint32_t> firstLeaver_;
};

}  // namespace weft::coll
