// For a provider whose notices each use up a posted receive (FI_RX_CQ_DATA), as efa-direct's do on request.
//
// That is worth asking for. A NIC that has run out of them makes the writer wait, where it would otherwise overrun the
// completion queue of a process that is slow to poll.
#pragma once

#include <rdma/fi_endpoint.h>

#include <array>
#include <cstddef>
#include <vector>

#include "ofi/library.h"

namespace weft::ofi {

class NoticeReceives {
 public:
  static constexpr size_t kMost = 2048;

  Result<void> open(fid_domain* domain, fid_ep* endpoint, size_t count);
  // Comes before the endpoint is closed. The object must last until the queue has been drained after that.
  void stop() { endpoint_ = nullptr; }

  // True if the context of a completion is one of these.
  bool reclaim(void* context);
  // Returns libfabric's code for the first post that it refuses, or 0.
  ssize_t repost();

 private:
  // Nothing lands here, but a receive needs a buffer. It has a page to itself, since a forked child may lose that.
  alignas(4096) std::array<std::byte, 4096> space_{};
  Fid<fid_mr> registration_;
  fid_ep* endpoint_ = nullptr;
  std::vector<fi_context2> contexts_;
  std::vector<fi_context2*> unposted_;
};

}  // namespace weft::ofi
