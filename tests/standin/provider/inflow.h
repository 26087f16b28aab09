// The transfers that one endpoint gets from another. Each packet lands once, whether or not anyone polls.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "standin/provider/memory.h"
#include "standin/provider/wire.h"

namespace weft::standin {

struct Receive {
  Place space;
  void* context = nullptr;
  std::optional<uint64_t> tag;
};

class Inflow {
 public:
  explicit Inflow(Endpoint& endpoint) : endpoint_(endpoint) {}

  // For a read, fills in the payload.
  Answer take(Packet& packet);
  void abandon();

 private:
  struct Arrival {
    std::vector<bool> landed;
    size_t missing = 0;
    std::optional<Receive> receive;  // one whose sender gives up halfway is never completed
  };

  Answer takeMessage(const Packet& packet, Arrival& arrival);
  Answer takeWrite(const Packet& packet, const Arrival& arrival);
  Answer locate(const Header& header, uint64_t right, Place& place) const;
  std::optional<Receive> claimReceive(std::optional<uint64_t> tag);

  Endpoint& endpoint_;
  uint64_t oldestTransfer_ = 0;
  std::map<uint64_t, Arrival> arrivals_;
};

}  // namespace weft::standin
