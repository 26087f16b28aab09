// Everything that a rank needs to take part in one group. The objects pointed to outlive the group.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/delivery.h"
#include "coll/connection.h"
#include "coll/proof.h"
#include "coll/rank/usage.h"

namespace weft::coll {

struct AggregatorInfo {
  std::string name;                          // as the user wrote it
  std::vector<base::IpAddress> addresses{};  // once one has answered, it is the first
  uint16_t port = 0;
  std::string problem{};            // why it has no addresses, or cannot be used
  AggregatorId id = kNoAggregator;  // known once it has proved the token; anybody can claim one
  bool hasRefused = false;          // its last answer was that it has no room for the group
  size_t position = 0;              // in Setup::aggregators; filled in by AggregatorWatch
};

struct Setup {
  Transport* transport = nullptr;
  fabric::Clock* clock = nullptr;
  std::shared_ptr<fabric::Entropy> entropy;
  std::function<Result<std::unique_ptr<fabric::Bootstrap>>()> openBootstrap;  // for TCP to aggregators
  std::shared_ptr<base::Cancellations> cancellations = std::make_shared<base::Cancellations>();
  std::shared_ptr<Usage> usage = std::make_shared<Usage>();  // of the whole process

  Join join;
  std::vector<AggregatorInfo> aggregators;
  std::function<Tokens()> tokens = [] { return Tokens(); };  // may read a file, which changes when the token is rotated
  stats::Identity identity;
  uint64_t groupId = 0;                            // random; only the coordinator's is used
  Time connectTimeout = std::chrono::seconds(60);  // for the other ranks to call connect
  Time closeTimeout{};  // for them to close their connections to a lost reducer, where that waits for the NIC
  Time peerTimeout = std::chrono::seconds(60);  // zero for never

  // Groups::join fills in the rest.
  RankInfo self;
  std::vector<Handle> handles;  // in the same order on all ranks, which need not be the order of their ranks
  size_t ownHandle = 0;         // an index into `handles`

  [[nodiscard]] std::optional<size_t> indexOf(const Handle& handle) const {
    const auto found = std::find(handles.begin(), handles.end(), handle);
    return found == handles.end() ? std::nullopt : std::optional<size_t>(found - handles.begin());
  }
};

}  // namespace weft::coll
