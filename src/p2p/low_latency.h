// Receive buffers that a GPU reads while they fill, as it does under NCCL's LL and LL128 protocols.
//
// The GPU takes a flag for proof that the data beside it is there. Eager messages are copied out in a way that keeps
// that true. A bulk message lands as the provider pleases, so unless that promises enough, one for host memory lands in
// a bounce buffer and is copied from there. GPU memory cannot be copied to like that, so there the receive is refused.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "fabric/mr_cache.h"
#include "link/setup.h"
#include "p2p/receive.h"

namespace weft::p2p {

// Works out which of one comm's buffers are polled. From 2.24 on NCCL marks such receives, unless it is told not to.
// Otherwise only the sizes and the order of its registrations tell.
class LowLatencyRules {
 public:
  LowLatencyRules(const fabric::Traits& traits, const link::LowLatencyBuffers& sizes)
      : traits_(traits), sizes_(sizes) {}

  void onRegistered(const Registration* registration) {
    if (registrations_ < first_.size()) first_[registrations_++] = registration;
  }
  [[nodiscard]] bool mayBePolled(const PostedBuffer& buffer) const { return unitOf(buffer) != Unit::None; }
  [[nodiscard]] bool needsBounceBuffer(const PostedBuffer& buffer) const;
  [[gnu::noinline]] Status checkOnGpu(const fabric::MrHandle& mr, bool marked) const;

 private:
  // What one flag vouches for.
  enum class Unit : uint8_t {
    None,
    Word,  // LL: each 8 bytes hold their own flag
    Line,  // LL128: the last 8 of each 128 bytes are the flag
  };

  // Where that is not certain, the stricter answer.
  [[nodiscard]] Unit unitOf(size_t registeredBytes, bool marked) const;
  [[nodiscard]] Unit unitOf(const PostedBuffer& buffer) const {
    return unitOf(buffer.mr != nullptr ? buffer.mr->memory().bytes : 0, buffer.markedPolled);
  }

  const fabric::Traits& traits_;
  const link::LowLatencyBuffers& sizes_;
  // NCCL registers the buffers of a collective's comm in the order LL, LL128, Simple.
  std::array<const Registration*, 2> first_{};
  size_t registrations_ = 0;
};

}  // namespace weft::p2p
