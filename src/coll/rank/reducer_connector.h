// One rank's attempt to connect to each reducer of an epoch. It always ends, with those reached by its deadline.
#pragma once

#include "coll/admission_client.h"
#include "coll/connector.h"
#include "coll/rank/setup.h"

namespace weft::coll {

class ReducerConnector {
 public:
  struct Target {
    AggregatorInfo info;  // for an embedded reducer, only a name
    std::shared_ptr<Connection> connection{};
    uint64_t reducerBytes = 0;
    size_t pendingRequests = 0;  // one is sent to each address
    bool duplicate = false;      // another name for an aggregator that has answered already

    [[nodiscard]] bool reached() const { return connection && connection->ready() && !connection->error(); }
  };

  ReducerConnector(const Setup& setup, Connector& connector) : setup_(setup), connector_(connector) {}

  // Call one of these two, once.
  void connectToRanks(Time extraTime);
  void connectToAggregators(std::span<const AggregatorInfo> aggregators, const AdmissionRequest& request);
  // Returns whether the attempt has ended.
  bool progress();

  [[nodiscard]] std::span<const Target> targets() const { return targets_; }
  // Fills in only the fields about reducers.
  [[nodiscard]] ConnectReport report() const;
  // Takes the aggregators with these ids, or all embedded reducers if there are no ids. Empty if one was not reached.
  std::vector<Target> take(std::span<const AggregatorId> ids);
  // To the reducers that were not taken, so that they log no warning.
  void sayGoodbye();

 private:
  std::vector<Target>::iterator find(AggregatorId id);
  void onAnswer(const AdmissionClient::Answer& answer);

  const Setup& setup_;
  Connector& connector_;
  Time timeout_ = setup_.connectTimeout;
  Time startedAt_ = setup_.clock->now();
  std::vector<Target> targets_;
  std::optional<AdmissionClient> client_;
  std::vector<std::pair<size_t, base::IpAddress>> requests_;  // by key: a target's index, and the address tried
  bool wrongToken_ = false;
};

}  // namespace weft::coll
