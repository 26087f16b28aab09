// A region of a worker's domain that the caller opens and closes without waiting for the worker's lock, which is held
// for as long as it takes to copy a stripe.
#pragma once

#include <memory>

#include "fabric/fabric.h"
#include "host/worker.h"

namespace weft::host {

// See fabric::Domain::registerSoon.
std::unique_ptr<fabric::Region> makeDeferredRegion(Worker& worker, const Memory& memory, uint64_t key);

}  // namespace weft::host
