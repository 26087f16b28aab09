// Keeps receives posted for a provider on which the immediate data of each write consumes one (FI_RX_CQ_DATA).
//
// Weft asks efa-direct for that mode because it is flow control: a NIC with no receive posted makes the writer wait,
// where it would otherwise overrun the completion queue of a process that is slow to poll.
#pragma once

#include <rdma/fi_endpoint.h>

#include <array>
#include <cstddef>
#include <vector>

#include "ofi/library.h"

namespace weft::ofi {

class ImmediateReceives {
 public:
  static constexpr size_t kMost = 2048;

  Result<void> open(fid_domain* domain, fid_ep* endpoint, size_t count);
  // Call before closing the endpoint. This object must then live until the completion queue has been drained.
  void stop() { endpoint_ = nullptr; }

  // If a completion's op_context is one of these receives, marks it for reposting and returns true.
  bool reclaim(void* context);
  // Returns libfabric's code for the first post that it refuses, or 0.
  ssize_t repost();

 private:
  // Nothing lands here, but a receive needs a buffer. Page-aligned, since a forked child may lose registered pages.
  alignas(4096) std::array<std::byte, 4096> space_{};
  Fid<fid_mr> registration_;
  fid_ep* endpoint_ = nullptr;
  std::vector<fi_context2> contexts_;
  std::vector<fi_context2*> unposted_;
};

}  // namespace weft::ofi
