// Receive buffers that a GPU reads while they fill, as it does under NCCL's LL and LL128 protocols.
//
// The GPU takes a flag for proof that the data beside it is there. Eager messages are copied out in a way that keeps
// that true. A bulk message lands as the provider pleases, so unless that promises enough, one for host memory lands in
// a bounce buffer and is copied from there. GPU memory cannot be copied to like that, so there the receive is refused.
#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <span>

#include "fabric/mr_cache.h"
#include "link/setup.h"
#include "p2p/bulk_protocol.h"

namespace weft::p2p {

enum class Polling : uint8_t {
  None,
  Words,  // LL: each 8 bytes hold their own flag
  Lines,  // LL128: the last 8 of each 128 bytes are the flag
};

// How a buffer in a registration of this size may be polled. Where that is not certain, the stricter way.
// From 2.24 on NCCL marks such receives, unless it is told not to.
inline Polling pollingOf(size_t registeredBytes, bool marked, const link::LowLatencyBuffers& sizes) {
  if (registeredBytes == sizes.ll128Bytes) return Polling::Lines;
  if (registeredBytes == sizes.llBytes) return Polling::Words;
  return marked || registeredBytes < sizes.llBytes ? Polling::Lines : Polling::None;
}

// One comm's bounce buffers. They are made as needed, and kept until it closes.
class BounceBuffers {
 public:
  explicit BounceBuffers(fabric::MrCache& mrCache) : mrCache_(mrCache) {}

  // As Mover::admit, for a receive whose size is known.
  Result<Landing*> admit(Mover& mover, Incoming& receive);

 private:
  // To the mover it is the receive, and to the receive it is the mover's side.
  struct Buffer final : Incoming, Landing {
    explicit Buffer(fabric::MrCache& owner) : mrCache(owner) {}
    ~Buffer() override;

    void grant(std::span<const std::byte> terms) override { receive->grant(terms); }
    void finish() override;
    void fail(const SharedFault& cause) override;
    void expect() override { landing->expect(); }
    void cancel(Exposure exposure) override;

    fabric::MrCache& mrCache;
    Incoming* receive = nullptr;  // null while the buffer is free
    Landing* landing = nullptr;
  };

  Result<Buffer*> take(size_t bytes);

  fabric::MrCache& mrCache_;
  std::list<Buffer> buffers_;
};

}  // namespace weft::p2p
