// A domain driven by a thread of its own, for providers whose polling thread copies the bytes.
#pragma once

#include <cstddef>
#include <memory>

#include "fabric/fabric.h"
#include "host/numa.h"
#include "weft/status.h"

namespace weft::host {

// PostResult only queues a command for the thread, and polling only collects what it finished. So a post is never
// Finished or Failed: one that the inner port refuses for good completes with an error. The thread starts with the
// first port.
class WorkerDomain : public fabric::Domain {
 public:
  // Ends the thread; from then on poll() does its work. Another thread may be posting or polling meanwhile.
  virtual void stop() = 0;
};

// If `inner` has no wakeDescriptor(), the idle thread polls it every few milliseconds. `index` goes into the thread's
// name.
Result<std::unique_ptr<WorkerDomain>> makeWorkerDomain(std::unique_ptr<fabric::Domain> inner, size_t index,
                                                       const NumaHome& home = {});

}  // namespace weft::host
