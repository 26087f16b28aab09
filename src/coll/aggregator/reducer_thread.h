// The work of one thread of an aggregator: the Reducers of some groups, on a transport of its own. Thread-safe.
#pragma once

#include <map>

#include "base/fair_lock.h"
#include "coll/connector.h"
#include "coll/reducer/reducer.h"

namespace weft::coll {

class ReducerThread {
 public:
  struct Reservation {
    uint32_t epoch = 0;
    uint32_t ranks = 0;
    uint64_t memoryBytes = 0;
    Handle handle{};  // filled in by `reserve`
  };

  struct Load {
    size_t groups = 0;
    uint64_t memoryBytes = 0;
  };

  ReducerThread(Transport& transport, fabric::Clock& clock) : transport_(transport), clock_(clock) {}

  // Drives the transport too. Returns whether anything moved.
  bool progress();
  // Ends every group. Go on calling `progress` until `stopped`, so that the ranks are told.
  void stop();
  [[nodiscard]] bool stopped();

  [[nodiscard]] Load load();
  [[nodiscard]] std::optional<Reservation> find(uint64_t group);
  Result<Reservation> reserve(uint64_t group, Reservation reservation);
  // For the log.
  void noteMember(uint64_t group, const stats::Identity& member);
  // Frees at once what the group holds.
  void remove(uint64_t group);
  // Adds its counts and its groups.
  void measure(stats::CollNet& into);

 private:
  struct GroupState {
    Reservation reservation;
    Time reservedAt;
    std::unique_ptr<Connector> connector;  // until all ranks have connected
    std::unique_ptr<Reducer> reducer;
    std::vector<std::string> members{};  // the first few, as the log names them
    bool interrupted = false;  // by an exception; the group is then dropped, since a result could go out twice
  };

  bool progress(uint64_t group, GroupState& state);

  base::FairLock mutex_;
  Transport& transport_;
  fabric::Clock& clock_;
  std::map<uint64_t, GroupState> groups_;
  stats::Collectives finishedByFormer_;  // by the groups that are gone
  std::optional<Time> stopDeadline_;
};

}  // namespace weft::coll
