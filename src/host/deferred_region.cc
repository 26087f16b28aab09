#include "host/deferred_region.h"

#include <atomic>
#include <new>
#include <optional>

namespace weft::host {
namespace {

// The part of a DeferredRegion that outlives it, until the worker has closed the inner region.
struct InnerRegion {
  static void open(void* context, fabric::Domain& domain) noexcept {
    auto& self = *static_cast<InnerRegion*>(context);
    try {
      self.opened = domain.registerMemory(self.memory, fabric::Access::RemoteWrite, self.key);
    } catch (const std::bad_alloc&) {
      self.opened.reset();
    }
    self.wasTried.store(true, std::memory_order_release);
  }
  static void close(void* context, fabric::Domain& /*domain*/) noexcept { delete static_cast<InnerRegion*>(context); }

  Memory memory;
  uint64_t key = 0;
  std::optional<Result<std::unique_ptr<fabric::Region>>> opened{};
  std::atomic<bool> wasTried{false};
};

class DeferredRegion final : public fabric::Region {
 public:
  DeferredRegion(Worker& worker, const Memory& memory, uint64_t key)
      : worker_(worker), inner_(new InnerRegion{memory, key}) {
    worker_.runSoon({InnerRegion::open, inner_});
  }
  ~DeferredRegion() override { worker_.runSoon({InnerRegion::close, inner_}); }

  [[nodiscard]] uint64_t key(size_t nic) const override { return (**inner_->opened)->key(nic); }
  [[nodiscard]] Result<bool> isReady() const override {
    if (!inner_->wasTried.load(std::memory_order_acquire)) return false;
    if (!inner_->opened) return failure(Status::SystemError, "out of memory");
    if (!*inner_->opened) return failure(inner_->opened->error());
    return true;
  }

 private:
  Worker& worker_;
  InnerRegion* inner_;
};

}  // namespace

std::unique_ptr<fabric::Region> makeDeferredRegion(Worker& worker, const Memory& memory, uint64_t key) {
  return std::make_unique<DeferredRegion>(worker, memory, key);
}

}  // namespace weft::host
