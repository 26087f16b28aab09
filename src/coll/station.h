// What one thread of an aggregator does: it reduces for some groups, over a transport of its own. Thread-safe.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>

#include "base/fair_lock.h"
#include "coll/reducer.h"
#include "coll/setup.h"
#include "coll/switchboard.h"

namespace weft::coll {

class Station {
 public:
  struct Booking {
    uint32_t epoch = 0;
    uint32_t ranks = 0;
    uint64_t memoryBytes = 0;
    Handle handle{};
  };

  struct Load {
    size_t groups = 0;
    uint64_t memoryBytes = 0;
  };

  Station(Transport& transport, fabric::Clock& clock) : transport_(transport), clock_(clock) {}

  // Drives the network too. Returns whether anything moved.
  bool advance();
  // Tells every group that the aggregator is stopping.
  void stop();

  [[nodiscard]] Load load();
  [[nodiscard]] std::optional<Booking> find(uint64_t group);
  Result<Booking> book(uint64_t group, Booking booking);
  // Frees at once what the group holds.
  void evict(uint64_t group);
  // Adds its groups to those that are there.
  void measure(stats::CollNet& into);

 private:
  struct Tenant {
    Booking booking;
    Time bookedAt;
    std::unique_ptr<Switchboard> board;  // until all ranks are here
    std::unique_ptr<Reducer> reducer;
    bool torn = false;  // by an exception, after which a result could go out twice
  };

  bool serve(uint64_t group, Tenant& tenant);

  base::FairLock mutex_;
  Transport& transport_;
  fabric::Clock& clock_;
  std::map<uint64_t, Tenant> tenants_;
  stats::Collectives past_;  // of the groups that are gone
};

}  // namespace weft::coll
