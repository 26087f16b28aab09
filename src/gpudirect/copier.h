// Puts a small message, which arrives in host memory, into a buffer on a GPU. Its sender cannot know that it should
// have waited for a grant, and with NCCL's LL protocol this is the usual case.
//
// The copy is a write if the protocol writes, and otherwise a read, as tagged messages are inside a NIC. So what the
// traits promise about the order in which bulk data lands holds for it too.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "base/pool.h"
#include "gpudirect/local_rdma.h"
#include "p2p/bulk_protocol.h"

namespace weft::p2p {

class GpuCopier {
 public:
  GpuCopier(LocalRdma& localRdma, std::optional<uint32_t> ignoredImmediate)
      : localRdma_(localRdma), ignoredImmediate_(ignoredImmediate) {}

  // Takes a copy of the message. The receive is finished, or failed, in a later poll.
  Result<Landing*> start(Incoming& receive, std::span<const std::byte> message);

 private:
  struct Copy final : Landing, LocalRdma::LocalOp {
    Copy(GpuCopier& owner, Incoming& incoming, link::Packet& message)
        : copier(owner), receive(incoming), staged(message) {}
    ~Copy() override { staged.release(); }

    void expect() override {}
    void cancel(Exposure exposure) override;
    void onDone(size_t byNic) override;
    void onFailed(const SharedFault& fault) override;

    GpuCopier& copier;
    Incoming& receive;
    link::Packet& staged;
  };

  LocalRdma& localRdma_;
  std::optional<uint32_t> ignoredImmediate_;
  base::Pool<Copy> copies_;
};

}  // namespace weft::p2p
