#include "fabric/exact_regions.h"

#include <utility>

#include "base/assert.h"
#include "base/try.h"

namespace weft::fabric {

Result<bool> ExactRegion::askDomains() {
  for (const std::unique_ptr<Region>& region : regions_) {
    const bool isReady = WEFT_TRY(region->isReady());
    if (!isReady) return false;
  }
  isReady_ = true;
  return true;
}

void ExactRegion::release() {
  if (--users_ > 0) return;
  if (isReady_ || askDomains()) return owner_.unused_.pushBack(*this);
  owner_.close(owner_.regions_.find(name_));  // so that the next user does not inherit its error
}

Result<ExactRegion*> ExactRegions::acquire(uint64_t registration, std::span<std::byte> bytes) {
  const ExactRegion::Name name{registration, reinterpret_cast<uintptr_t>(bytes.data()), bytes.size()};
  auto entry = regions_.find(name);
  if (entry == regions_.end()) entry = WEFT_TRY(open(name, bytes));
  ExactRegion& region = entry->second;
  ++region.users_;
  region.unlink();
  return &region;
}

Result<ExactRegions::Map::iterator> ExactRegions::open(const ExactRegion::Name& name, std::span<std::byte> bytes) {
  while (regions_.size() >= kMostKept && !unused_.empty()) close(regions_.find(unused_.front()->name_));
  const uint64_t key = WEFT_TRY(keys_.take());
  std::vector<std::unique_ptr<Region>> regions;
  regions.reserve(domains_.size());
  for (Domain* domain : domains_) {
    Result<std::unique_ptr<Region>> region = domain->registerSoon({bytes.data(), bytes.size()}, key);
    if (!region) {
      keys_.give(key);
      return failure(region.error());
    }
    regions.push_back(std::move(*region));
  }
  return regions_.try_emplace(name, *this, name, key, std::move(regions)).first;
}

ExactRegions::Map::iterator ExactRegions::close(Map::iterator entry) {
  WEFT_ASSERT(entry->second.users_ == 0, "a region is closed only when no buffer is exposed through it");
  keys_.give(entry->second.key_);
  return regions_.erase(entry);
}

void ExactRegions::closeAllOf(uint64_t registration) {
  auto entry = regions_.lower_bound({registration, 0, 0});
  while (entry != regions_.end() && std::get<0>(entry->first) == registration) entry = close(entry);
}

}  // namespace weft::fabric
