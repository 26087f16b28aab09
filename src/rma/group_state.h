// What the senders and receivers of one group share. The group's lock guards it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>

#include "base/pool.h"
#include "rma/operation.h"
#include "rma/received_batch.h"
#include "rma/staging.h"
#include "stats/counters.h"

namespace weft::rma {

// The most batches that are under way from one rank to another.
inline constexpr size_t kMaxBatches = 16;
static_assert(kMaxBatches + 1 <= kMaxReceives, "so that a comm is never full");

// For a call of the transport's, which logs its own errors.
inline tl::unexpected<Error> loggedFailure(Status status) { return failure(status, "an earlier warning says why"); }

inline tl::unexpected<Error> brokenProtocol() {
  return failure(Status::RemoteError, "it sent a message that breaks the protocol; this is a bug in Weft");
}

struct GroupState {
  GroupState(Transport& of, size_t largestBody) : transport(of), bodyBytes(largestBody) {}

  // Null if there is none, or no longer.
  [[nodiscard]] const Window* findWindow(uint32_t id) const {
    const auto found = windows.find(id);
    return found != windows.end() ? &found->second : nullptr;
  }

  // Ends each of these operations, with an error unless `fault` is null.
  void finish(base::List<Operation>& list, const base::SharedFault& fault = nullptr);

  Transport& transport;
  const size_t bodyBytes;
  std::map<uint32_t, Window> windows;
  uint32_t nextWindow = 0;
  Staging* staging = nullptr;  // from the first window on a GPU
  Registration* stagingRegistration = nullptr;
  bool stagingIsDue = false;
  base::Pool<Operation> operations;
  base::Pool<ReceivedBatch> receivedBatches;
  stats::OneSided counters;
  uint64_t steps = 0;  // grows whenever a batch moves on
};

}  // namespace weft::rma
