// A domain driven by a thread of its own, for providers whose polling thread copies the bytes.
#pragma once

#include <cstddef>
#include <memory>

#include "fabric/fabric.h"
#include "host/caller_share.h"
#include "host/numa.h"
#include "weft/status.h"

namespace weft::host {

// A post only queues a command for the thread, and poll() only collects what the thread has finished. So a post never
// returns Finished or Failed: one that the inner endpoint fails completes with an error. The thread starts with the
// first endpoint. While the domain is in the caller's share, the thread sleeps and poll() does its work.
class WorkerDomain : public fabric::Domain {
 public:
  // Ends the thread; from then on poll() does its work. Another thread may be posting or polling meanwhile.
  virtual void stop() = 0;
};

// If `inner` has no wakeDescriptor(), the idle thread polls it every few milliseconds. The workers of a device have
// one `share`, and are all polled in turn.
Result<std::unique_ptr<WorkerDomain>> makeWorkerDomain(std::unique_ptr<fabric::Domain> inner,
                                                       std::shared_ptr<CallerShare> share,
                                                       const NumaPlacement& placement = {});

}  // namespace weft::host
