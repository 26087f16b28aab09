// The transfers from one endpoint to another. Packets leave in any order, and are sent again, from the caller's
// buffer, until they are answered: so a write that its caller has long given up can still land.
#pragma once

#include <chrono>
#include <list>
#include <optional>
#include <vector>

#include "standin/provider/memory.h"
#include "standin/provider/wire.h"

namespace weft::standin {

using Time = std::chrono::nanoseconds;

// The capabilities that a kind of post needs, which are also the flags of its entry.
uint64_t flagsOf(Kind kind);

struct Transfer {
  Header header;
  Place buffer;
  void* context = nullptr;
  std::optional<std::vector<std::byte>> copy;  // of an inject, which has an entry only if it fails
  std::vector<uint32_t> unsent;
  size_t unanswered = 0;
  Time notBefore{};
};

class Outflow {
 public:
  explicit Outflow(Endpoint& endpoint) : endpoint_(endpoint) {}

  [[nodiscard]] bool idle() const { return transfers_.empty(); }
  void add(Transfer transfer);
  void transmit(Time now);
  void onAnswer(const Packet& answer, Time now);
  void abandon();

 private:
  using Transfers = std::list<Transfer>;
  struct Flight {
    Transfers::iterator transfer;
    uint32_t packet;
    Time sentAt;
    int tries;
  };

  Transfers::iterator pick(Time now);
  void send(const Flight& flight);
  void finish(Transfers::iterator transfer, int error);

  Endpoint& endpoint_;
  Transfers transfers_;
  std::vector<Flight> flights_;
  Time heardAt_{};
  Time roundTrip_{};
};

}  // namespace weft::standin
