// Regions that cover one receive buffer each, for networks that can damage the address or the length of a write. The
// provider's range check then keeps such a write out of every other buffer.
//
// NCCL posts the same few buffers again and again, so a region stays open after use, until its registration ends.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <tuple>
#include <vector>

#include "base/list.h"
#include "fabric/fabric.h"
#include "fabric/key_pool.h"

namespace weft::fabric {

class ExactRegions;

class ExactRegion : public base::Link<> {
 public:
  // The key of its registration, its address and its size.
  using Name = std::tuple<uint64_t, uintptr_t, size_t>;

  ExactRegion(ExactRegions& owner, Name name, uint64_t key, std::vector<std::unique_ptr<Region>> regions)
      : owner_(owner), name_(std::move(name)), key_(key), regions_(std::move(regions)) {}

  // Whether every domain takes writes to it yet; see Domain::registerSoon.
  Result<bool> isReady() { return isReady_ ? true : askDomains(); }
  // Once it is ready.
  [[nodiscard]] const Region& region() const { return *regions_.front(); }
  // Call once for each ExactRegions::acquire.
  void release();

 private:
  friend class ExactRegions;

  [[gnu::noinline]] Result<bool> askDomains();

  ExactRegions& owner_;
  Name name_;
  uint64_t key_;
  std::vector<std::unique_ptr<Region>> regions_;  // one per domain
  size_t users_ = 0;
  bool isReady_ = false;
};

class ExactRegions {
 public:
  static constexpr size_t kMostKept = 1024;  // unless more are in use

  ExactRegions(const std::vector<Domain*>& domains, KeyPool& keys) : domains_(domains), keys_(keys) {}

  // `bytes` lie in the host memory of the registration with that key.
  Result<ExactRegion*> acquire(uint64_t registration, std::span<std::byte> bytes);
  // None of them is in use.
  void closeAllOf(uint64_t registration);

 private:
  friend class ExactRegion;
  using Map = std::map<ExactRegion::Name, ExactRegion>;

  [[gnu::noinline]] Result<Map::iterator> open(const ExactRegion::Name& name, std::span<std::byte> bytes);
  Map::iterator close(Map::iterator entry);

  const std::vector<Domain*>& domains_;
  KeyPool& keys_;
  base::List<ExactRegion> unused_;  // the longest unused first
  Map regions_;
};

}  // namespace weft::fabric
