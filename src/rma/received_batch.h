#pragma once

#include <cstddef>

#include "rma/operation.h"
#include "rma/staging.h"

namespace weft::rma {

// A batch, from the arrival of its header until it has taken effect.
struct ReceivedBatch : base::Link<> {
  ReceivedBatch() {}  // NOLINT(modernize-use-equals-default): a Pool would then zero the unused entries

  Header header;
  Pieces pieces;
  size_t bodyBytes = 0;  // until it has landed
  Staging::Slot slot;
  Request* bodyReceive = nullptr;
  size_t nextEntry = 0;
  base::List<Operation> finishes;  // the get whose last bytes it brings
};

}  // namespace weft::rma
