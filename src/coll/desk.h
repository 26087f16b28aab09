// An aggregator's front door: checks tokens, shares out the memory, and sends each group to a station.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "coll/station.h"
#include "fabric/host.h"

namespace weft::coll {

// For one thread at a time.
class Desk {
 public:
  struct Terms {
    AggregatorId id = kNoAggregator;
    std::string token;
    uint64_t memoryBytes = 0;
  };

  Desk(Terms terms, fabric::Bootstrap& door, fabric::Clock& clock, std::vector<Station*> stations);

  // Returns whether anyone knocked.
  bool advance();

 private:
  Answer answer(std::span<const std::byte> greeting);
  Result<Station::Booking> book(const Knock& knock);
  Answer refuse(Answer::Kind kind, std::string reason);

  const Terms terms_;
  fabric::Bootstrap& door_;
  fabric::Clock& clock_;
  const std::vector<Station*> stations_;
  std::optional<Time> warnedAt_;
};

}  // namespace weft::coll
