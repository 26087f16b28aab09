// The registration cache. Callers that register the same memory, or a part of it, share one set of regions.
//
// A region is closed as soon as its last handle is released: the plugin cannot see memory being unmapped, so a kept
// region could go stale.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "base/list.h"
#include "base/pool.h"
#include "fabric/exact_regions.h"
#include "fabric/fabric.h"
#include "fabric/key_pool.h"

namespace weft::fabric {

class MrCache;

struct SharedRegions {
  Memory memory;
  uint64_t key = 0;
  std::vector<std::unique_ptr<Region>> regions;  // one per domain
  size_t holders = 0;
  size_t wholeHolders = 0;  // those that asked for all of `memory`, and so vouch that it is still mapped
};

// What one call of regMr gave out.
class MrHandle final : public Registration, public base::Link<> {
 public:
  MrHandle(MrCache& cache, const Memory& memory, SharedRegions* shared)
      : cache_(cache), memory_(memory), shared_(shared) {}

  [[nodiscard]] const Memory& memory() const { return memory_; }
  [[nodiscard]] bool isOnGpu() const { return memory_.kind == MemoryKind::Gpu; }
  // How many registered bytes there are from `data` on.
  [[nodiscard]] size_t bytesFrom(const std::byte* data) const;

  // These three are for a handle of at least one byte.
  [[nodiscard]] const Region& region(size_t domain) const { return *shared_->regions[domain]; }
  [[nodiscard]] uint64_t remoteAddressOf(const Traits& traits, const std::byte* data) const {
    return remoteAddress(traits, data, static_cast<uint64_t>(data - shared_->memory.data));
  }
  // For some of its bytes. Release the region before this handle.
  [[nodiscard]] Result<ExactRegion*> acquireExactRegion(std::span<std::byte> bytes) const;

  void addUser() { ++users_; }
  void removeUser() { --users_; }
  [[nodiscard]] bool hasUsers() const { return users_ > 0; }

 private:
  friend class MrCache;

  MrCache& cache_;
  Memory memory_;
  SharedRegions* shared_;  // null if there are no bytes
  size_t users_ = 0;       // unfinished requests
};

// Bytes of a caller's, with the registration that covers them.
struct LocalBuffer {
  std::byte* data = nullptr;
  size_t bytes = 0;
  MrHandle* mr = nullptr;  // null if the caller gave none

  [[nodiscard]] bool isOnGpu() const { return mr != nullptr && mr->isOnGpu(); }
  [[nodiscard]] Buffer slice(size_t offset, size_t length, size_t domain) const {
    return {data + offset, length, mr != nullptr ? &mr->region(domain) : nullptr};
  }
};

class MrCache {
 public:
  MrCache(std::vector<Domain*> domains, Access access, KeyPool& keys, bool shares = true);
  MrCache(const MrCache&) = delete;
  MrCache& operator=(const MrCache&) = delete;
  ~MrCache();

  Result<MrHandle*> acquire(const Memory& memory);
  void release(MrHandle& mr);
  // Null for a null handle. Fails if another cache, and so another device, gave it out.
  Status resolve(Registration* registration, MrHandle*& mr) const {
    mr = static_cast<MrHandle*>(registration);
    return mr == nullptr || &mr->cache_ == this ? Status::Ok : reportForeignHandle();
  }

 private:
  friend class MrHandle;
  using Range = std::pair<uintptr_t, uintptr_t>;

  [[gnu::cold, gnu::noinline]] static Status reportForeignHandle();
  static Range rangeOf(const Memory& memory);
  [[nodiscard]] SharedRegions* findCovering(const Memory& memory) const;
  Result<SharedRegions*> registerAnew(const Memory& memory);
  void dispose(SharedRegions& shared);

  std::vector<Domain*> domains_;
  Access access_;
  KeyPool& keys_;
  bool shares_;
  base::Pool<SharedRegions> sharedPool_;
  base::Pool<MrHandle> handlePool_;
  base::List<MrHandle> handles_;
  std::map<Range, SharedRegions*> shareable_;
  ExactRegions exactRegions_{domains_, keys_};
};

}  // namespace weft::fabric
