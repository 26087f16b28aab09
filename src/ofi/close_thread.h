#pragma once

#include <rdma/fi_endpoint.h>

#include <atomic>
#include <thread>

#include "ofi/library.h"

namespace weft::ofi {

// Calls fi_close on a new thread, or on this one if none can start. The process does not exit in the middle of that.
class CloseThread {
 public:
  explicit CloseThread(Fid<fid_ep> endpoint) noexcept;
  CloseThread(const CloseThread&) = delete;
  CloseThread& operator=(const CloseThread&) = delete;
  ~CloseThread() { join(); }

  [[nodiscard]] bool isDone() const { return isDone_.load(std::memory_order_acquire); }
  void join() noexcept;

 private:
  void run();

  Fid<fid_ep> endpoint_;
  std::atomic<bool> isDone_ = false;
  std::thread thread_;
};

}  // namespace weft::ofi
