#pragma once

#include <cstddef>
#include <map>
#include <mutex>

#include "base/try.h"
#include "rma/staging.h"

namespace weft::rma {

// A process's Staging for each GPU. Thread-safe.
class Stagings {
 public:
  // `engines` is null in a process without a GPU. All ranks must agree on `bodyBytes`, the size of the largest body.
  explicit Stagings(fabric::CopyEngines* engines, size_t bodyBytes = size_t{1} << 20)
      : engines_(engines), bodyBytes_(bodyBytes) {}

  [[nodiscard]] size_t bodyBytes() const { return bodyBytes_; }

  Result<Staging*> of(const std::byte* onGpu) {
    if (engines_ == nullptr) return failure(Status::InvalidArgument, "it is GPU memory, and this process uses no GPU");
    fabric::CopyEngine* engine = WEFT_TRY(engines_->copyEngineFor(onGpu, Staging::pinnedBytesFor(bodyBytes_)));
    const std::scoped_lock lock(mutex_);
    return &byEngine_.try_emplace(engine, *engine, bodyBytes_).first->second;
  }

 private:
  fabric::CopyEngines* engines_;
  size_t bodyBytes_;
  std::mutex mutex_;
  std::map<fabric::CopyEngine*, Staging> byEngine_;
};

}  // namespace weft::rma
