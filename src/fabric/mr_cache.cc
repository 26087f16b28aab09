#include "fabric/mr_cache.h"

#include <iterator>

#include "base/log.h"
#include "base/try.h"

namespace weft::fabric {

size_t MrHandle::bytesFrom(const std::byte* data) const {
  const uintptr_t offset = reinterpret_cast<uintptr_t>(data) - reinterpret_cast<uintptr_t>(memory_.data);
  return offset < memory_.bytes ? memory_.bytes - offset : 0;
}

Result<ExactRegion*> MrHandle::acquireExactRegion(std::span<std::byte> bytes) const {
  return cache_.exactRegions_.acquire(shared_->key, bytes);
}

MrCache::MrCache(std::vector<Domain*> domains, Access access, KeyPool& keys, bool shares)
    : domains_(std::move(domains)), access_(access), keys_(keys), shares_(shares) {}

MrCache::~MrCache() {
  while (MrHandle* mr = handles_.front()) release(*mr);
}

Result<MrHandle*> MrCache::acquire(const Memory& memory) {
  const Range range = rangeOf(memory);
  if (range.second < range.first || (memory.data == nullptr && memory.bytes > 0)) {
    return failure(Status::InvalidArgument,
                   base::format("cannot register {} bytes at {:#x}: that is not memory", memory.bytes, range.first));
  }
  handlePool_.destroy(
      handlePool_.make(*this, memory, nullptr));  // so that the pool need not grow once it is registered
  SharedRegions* shared = nullptr;
  if (memory.bytes > 0) {
    shared = findCovering(memory);
    if (shared == nullptr) shared = WEFT_TRY(registerAnew(memory));
    ++shared->holders;
    if (memory.bytes == shared->memory.bytes) ++shared->wholeHolders;
  }
  MrHandle& mr = handlePool_.make(*this, memory, shared);
  handles_.pushBack(mr);
  return &mr;
}

void MrCache::release(MrHandle& mr) {
  if (SharedRegions* shared = mr.shared_) {
    // Once only parts of the range are held, the rest may be remapped. So a later regMr must not share these regions.
    const bool whole = mr.memory_.bytes == shared->memory.bytes;
    if (whole && --shared->wholeHolders == 0) {
      const auto entry = shareable_.find(rangeOf(shared->memory));
      if (entry != shareable_.end() && entry->second == shared) shareable_.erase(entry);
    }
    if (--shared->holders == 0) dispose(*shared);
  }
  handlePool_.destroy(mr);
}

Status MrCache::reportForeignHandle() {
  return base::report(Status::InvalidArgument, "the memory handle was made by regMr on a comm of another device");
}

MrCache::Range MrCache::rangeOf(const Memory& memory) {
  const auto begin = reinterpret_cast<uintptr_t>(memory.data);
  return {begin, begin + memory.bytes};
}

// Looks only at the longest range among those that start nearest below. That finds every exact repeat;
// missing another cover costs one more registration.
SharedRegions* MrCache::findCovering(const Memory& memory) const {
  const Range range = rangeOf(memory);
  const auto above = shareable_.upper_bound({range.first, UINTPTR_MAX});
  if (above == shareable_.begin()) return nullptr;
  const auto& [candidate, shared] = *std::prev(above);
  return candidate.second >= range.second && shared->memory.kind == memory.kind ? shared : nullptr;
}

Result<SharedRegions*> MrCache::registerAnew(const Memory& memory) {
  const uint64_t key = WEFT_TRY(keys_.take());
  SharedRegions& shared = sharedPool_.make();
  shared.memory = memory;
  shared.key = key;
  // Unless it is released, a refusal or a failed allocation ends what has been registered.
  const auto undo = [this](SharedRegions* unfinished) { dispose(*unfinished); };
  std::unique_ptr<SharedRegions, decltype(undo)> guard(&shared, undo);
  shared.regions.reserve(domains_.size());
  for (Domain* domain : domains_) shared.regions.push_back(WEFT_TRY(domain->registerMemory(memory, access_, key)));
  if (shares_) shareable_.emplace(rangeOf(memory), &shared);
  return guard.release();
}

void MrCache::dispose(SharedRegions& shared) {
  const uint64_t key = shared.key;
  exactRegions_.closeAllOf(key);
  sharedPool_.destroy(shared);
  keys_.give(key);
}

}  // namespace weft::fabric
