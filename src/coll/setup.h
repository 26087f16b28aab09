// Everything that a rank's groups are built from. The objects pointed to outlive them.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/delivery.h"
#include "base/ip_address.h"
#include "coll/wire.h"
#include "fabric/host.h"

namespace weft::coll {

using fabric::seconds;
using fabric::Time;

// Where the user says that an aggregator is.
struct Site {
  std::string name;  // as the user wrote it
  std::vector<base::IpAddress> addresses;
  uint16_t port = 0;
  std::string problem;  // why there are no addresses
};

struct Setup {
  Transport* transport = nullptr;
  fabric::Clock* clock = nullptr;
  std::function<Result<std::unique_ptr<fabric::Bootstrap>>()> openDialler;
  std::shared_ptr<base::Cancellations> cancellations = std::make_shared<base::Cancellations>();

  Join wishes;
  std::vector<Site> aggregators;
  std::string token;
  uint64_t groupId = 0;                         // random; the coordinator's counts
  Time patience = std::chrono::seconds(60);     // for the other ranks to turn up
  Time peerTimeout = std::chrono::seconds(60);  // zero for never
};

}  // namespace weft::coll
