// efa reports errors that belong to no post, such as a failed handshake, on the endpoint's event queue. If there is
// none, it aborts the process.
#pragma once

#include <rdma/fi_eq.h>

#include <memory>

#include "ofi/completion_queue.h"

namespace weft::ofi {

class EventQueue final : public ProgressHook {
 public:
  // The polls of `cq` read it now and then, and log what they find.
  static Result<std::unique_ptr<EventQueue>> open(CompletionQueue& cq);
  explicit EventQueue(CompletionQueue& cq) : cq_(cq) {}

  [[nodiscard]] fid* handle() const { return &handle_->fid; }
  // The next error as an errno value, or 0 if there is none.
  int takeError();

 private:
  void progress() override;

  CompletionQueue& cq_;
  Fid<fid_eq> handle_;
  unsigned polls_ = 0;
};

}  // namespace weft::ofi
