#pragma once

#include <cstddef>
#include <list>

#include "fabric/mr_cache.h"
#include "link/progress_engine.h"

namespace weft::p2p {

// One comm's registered host buffers for bulk messages that must not land in place (see low_latency.h). They are made
// as needed, and kept until the comm closes.
class BounceBuffers {
 public:
  struct Buffer {
    explicit Buffer(fabric::MrCache& owner) : mrCache(owner) {}
    Buffer(const Buffer&) = delete;
    Buffer& operator=(const Buffer&) = delete;
    ~Buffer();

    fabric::MrCache& mrCache;
    std::byte* data = nullptr;
    fabric::MrHandle* mr = nullptr;
    bool inUse = false;  // its user clears this
  };

  explicit BounceBuffers(link::ProgressEngine& engine) : engine_(engine) {}

  Result<Buffer*> take(size_t bytes);

 private:
  Result<Buffer*> make(size_t bytes);

  link::ProgressEngine& engine_;
  std::list<Buffer> buffers_;
};

}  // namespace weft::p2p
