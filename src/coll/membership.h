// A rank's side of the group's decisions: it joins, dials the reducers that it is told to, reports trouble, and
// leaves. It owns the data path, and runs this rank's reducer, and in one rank the coordinator. It takes no lock.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "coll/coordinator.h"
#include "coll/lookout.h"
#include "coll/pipeline.h"
#include "coll/reducer.h"
#include "coll/scouts.h"
#include "coll/setup.h"
#include "coll/switchboard.h"

namespace weft::coll {

class Membership {
 public:
  // `handles` is in the same order on all ranks, which need not be that of their ranks. `position` is the board's.
  Membership(Setup setup, std::unique_ptr<Switchboard> board, std::vector<Handle> handles, size_t position, Seat seat);

  // Returns whether anything moved. The network is driven elsewhere.
  bool advance();
  // For a rank with nothing unfinished.
  void leave();
  // Ends the group for all ranks. From then on nothing reads or writes a job's memory.
  void abandon(const Error& error);

  [[nodiscard]] Pipeline& pipeline() { return pipeline_; }
  [[nodiscard]] bool formed() const { return pipeline_.shape().has_value(); }
  [[nodiscard]] const std::optional<Error>& ending() const { return ending_; }
  [[nodiscard]] bool endedInOrder() const { return endedInOrder_; }
  [[nodiscard]] const Setup& setup() const { return setup_; }
  // It has ended, and owes the other ranks nothing more.
  [[nodiscard]] bool over() const { return ending_ && !toCoordinator_ && !coordinator_; }
  // As in "embedded reducers" or "3 aggregators".
  [[nodiscard]] const std::string& mode() const { return mode_; }

 private:
  struct Aggregator {
    AggregatorId id;
    Site site;
  };

  void form();
  void admitToReducer(Switchboard::Call call);
  bool listen();
  void on(const Muster& muster);
  void on(const Verdict& verdict);
  void on(const Closing& closing);
  void on(const End& end);
  void reportSetback(const Pipeline::Setback& setback);
  void settle();
  void stop(Error error);
  void dropReducers();
  bool checkOnOthers();

  const Setup setup_;
  const Seat seat_;
  const std::vector<Handle> handles_;
  const size_t position_;
  const Time startedAt_;
  std::vector<uint32_t> rankByPosition_;  // known once embedded reducers have formed

  std::unique_ptr<Switchboard> board_;
  std::shared_ptr<Line> toCoordinator_;
  std::optional<Coordinator> coordinator_;
  Time checkedAt_{};
  std::optional<Reducer> reducer_;
  std::optional<Scouts> scouts_;  // between a muster and its verdict
  Pipeline pipeline_;
  Lookout lookout_;

  uint32_t epoch_ = 0;
  bool reported_ = false;  // this epoch's muster, or since its verdict, its trouble
  std::vector<Aggregator> aggregators_;
  std::string mode_;
  std::optional<uint64_t> closingAt_;
  bool settled_ = false;
  std::optional<Error> ending_;
  bool endedInOrder_ = false;
};

}  // namespace weft::coll
