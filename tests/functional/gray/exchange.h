// One step of lockstep traffic between ranks: a message on each connection, with every byte checked.
#pragma once

#include <functional>
#include <list>

#include "functional/harness/comm.h"

namespace weft::functional {

inline constexpr size_t kSmallStep = 8;
inline constexpr size_t kEagerStep = 16 * kKiB;
inline constexpr size_t kBulkStep = kMiB;  // and the largest

// Like waitFor, but it naps after every try, so that the links set the pace and many jobs fit on two cores.
void napUntil(const char* awaited, const std::function<bool()>& condition, Place place = Place());

class Exchange {
 public:
  // For the first `ranks` ranks. Connects those for which `sendsTo` says so.
  Exchange(Rank& self, int ranks, const std::function<bool(int sender, int receiver)>& sendsTo);

  // Returns the first error.
  Result step(size_t bytes);

 private:
  // The halves of the memory take turns, so that a late write has a whole step in which to be caught.
  struct Connection {
    explicit Connection(Comm&& opened) : comm(std::move(opened)), memory(comm, 2 * kBulkStep) {}

    Comm comm;
    Memory memory;
    Bytes message;
    uint64_t seed = 0;
    Request request;
  };

  void post(Connection& connection, size_t bytes) const;
  void verify(const Connection& connection) const;

  std::list<Connection> connections_;  // those that receive come first
  size_t steps_ = 0;
};

}  // namespace weft::functional
