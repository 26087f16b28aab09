#include "ofi/event_queue.h"

#include <rdma/fi_errno.h>

#include "base/try.h"

namespace weft::ofi {

Result<std::unique_ptr<EventQueue>> EventQueue::open(CompletionQueue& cq) {
  auto events = std::make_unique<EventQueue>(cq);
  fi_eq_attr attributes{};
  attributes.wait_obj = FI_WAIT_NONE;
  WEFT_TRY(openFid(events->handle_, "fi_eq_open",
                   [&](fid_eq** made) { return fi_eq_open(cq.fabricHandle(), &attributes, made, nullptr); }));
  cq.addProgressHook(*events);
  return events;
}

int EventQueue::takeError() {
  fi_eq_err_entry failed{};
  if (fi_eq_readerr(handle_.get(), &failed, 0) <= 0) return 0;
  cq_.explainEvent(toErrno(failed.err), failed.prov_errno);
  return toErrno(failed.err);
}

// The transfers that such an error holds up time out, so nothing depends on how soon it is read.
void EventQueue::progress() {
  constexpr unsigned kPollsPerRead = 64;
  if (++polls_ % kPollsPerRead != 0) return;
  while (takeError() != 0) {
  }
}

}  // namespace weft::ofi
