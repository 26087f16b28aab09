#include <algorithm>
#include <array>
#include <map>
#include <random>
#include <set>
#include <vector>

#include "fabric/key_pool.h"
#include "fabric/mr_cache.h"
#include "unit/property.h"

namespace weft::fabric {
namespace {

using test::checkProperty;
using test::draw;

class SeededEntropy final : public Entropy {
 public:
  explicit SeededEntropy(uint64_t seed = 1) : generator_(seed) {}
  uint64_t next() override { return generator_(); }

 private:
  std::mt19937_64 generator_;
};

// A domain that only keeps books on its regions.
class Ledger final : public Domain {
 public:
  [[nodiscard]] const Traits& traits() const override { return traits_; }
  [[nodiscard]] std::span<const Nic> nics() const override { return {}; }
  Result<std::unique_ptr<Endpoint>> openEndpoint(size_t /*nic*/, std::span<const Address> /*retired*/) override {
    return failure(Status::InternalError, "a ledger has no ports");
  }
  size_t poll(std::span<Completion> /*completions*/) override { return 0; }
  Result<std::unique_ptr<Region>> registerMemory(const Memory& memory, Access /*access*/, uint64_t key) override {
    if (refuses) return failure(Status::SystemError, "refused");
    if (!regions.emplace(key, memory).second) return failure(Status::InternalError, "duplicate key");
    return std::make_unique<Entry>(*this, key);
  }

  std::map<uint64_t, Memory> regions;
  bool refuses = false;

 private:
  class Entry final : public Region {
   public:
    Entry(Ledger& ledger, uint64_t key) : ledger_(ledger), key_(key) {}
    ~Entry() override { ledger_.regions.erase(key_); }
    [[nodiscard]] uint64_t key(size_t /*nic*/) const override { return key_; }

   private:
    Ledger& ledger_;
    uint64_t key_;
  };

  Traits traits_;
};

struct Cache {
  explicit Cache(size_t keyBytes = 8) : keys(keyBytes, entropy) {}

  MrHandle& acquire(size_t offset, size_t bytes) { return *registry.acquire({&memory[offset], bytes}).value(); }

  std::array<std::byte, 512> memory{};
  std::array<Ledger, 2> domains;
  SeededEntropy entropy;
  KeyPool keys;
  MrCache registry{{&domains[0], &domains[1]}, Access::RemoteWrite, keys};
};

TEST_CASE("an exact region covers only its buffer, and is kept for the next use until its registration ends") {
  Cache cache;
  const std::map<uint64_t, Memory>& regions = cache.domains[1].regions;
  MrHandle& mr = cache.acquire(0, 512);
  ExactRegion* const region = mr.acquireExactRegion({&cache.memory[100], 50}).value();
  const uint64_t key = region->region().key(0);
  CHECK((regions.at(key).data == &cache.memory[100] && regions.at(key).bytes == 50));
  region->release();
  for (const size_t bytes : {49U, 50U, 51U}) {
    ExactRegion* const next = mr.acquireExactRegion({&cache.memory[100], bytes}).value();
    CHECK((next->region().key(0) == key) == (bytes == 50));
    next->release();
  }
  cache.domains[1].refuses = true;
  CHECK(!mr.acquireExactRegion({&cache.memory[0], 1}));
  cache.registry.release(mr);
  CHECK((cache.domains[0].regions.empty() && regions.empty()));
}

TEST_CASE("exact regions do not pile up, and one that is in use stays") {
  Cache cache;
  const MrHandle& mr = cache.acquire(0, 512);
  ExactRegion* const held = mr.acquireExactRegion(cache.memory).value();
  const uint64_t key = held->region().key(0);
  for (size_t use = 0; use < 3 * ExactRegions::kMostKept; ++use)
    mr.acquireExactRegion({&cache.memory[use % 256], 1 + use / 256}).value()->release();
  CHECK(cache.domains[0].regions.size() == 1 + ExactRegions::kMostKept);
  CHECK(cache.domains[0].regions.contains(key));
  held->release();
}

void checkCovered(const Cache& cache, const MrHandle& mr) {
  const Memory& memory = mr.memory();
  RC_ASSERT(mr.bytesFrom(memory.data) == memory.bytes);
  RC_ASSERT(mr.bytesFrom(memory.data + memory.bytes) == 0U);
  for (size_t domain = 0; domain < cache.domains.size() && memory.bytes > 0; ++domain) {
    const Memory& region = cache.domains[domain].regions.at(mr.region(domain).key(0));
    const uint64_t offset = mr.remoteAddressOf({}, memory.data);
    RC_ASSERT(region.data + offset == memory.data);
    RC_ASSERT(offset + memory.bytes <= region.bytes);
  }
}

TEST_CASE("keys fit their width, are never all ones, and are unique while held") {
  checkProperty([] {
    const size_t keyBytes = draw(1, 8);
    const uint64_t allOnes = UINT64_MAX >> (64 - 8 * keyBytes);
    SeededEntropy entropy(test::drawBits());
    KeyPool pool(keyBytes, entropy);
    std::set<uint64_t> held;
    for (size_t step = draw(1, 200); step > 0; --step) {
      if (!held.empty() && draw(0, 2) == 0) {
        pool.give(held.extract(held.begin()).value());
        continue;
      }
      const uint64_t key = pool.take().value();
      RC_ASSERT(key < allOnes);
      RC_ASSERT(held.insert(key).second);
    }
  });
}

TEST_CASE("narrow keys run out with an error, and a wide key does not come back") {
  SeededEntropy entropy;
  KeyPool narrow(1, entropy);
  for (int i = 0; i < 255; ++i) REQUIRE(narrow.take());
  CHECK_THAT(narrow.take().error().message, Catch::Contains("255 memory keys"));

  KeyPool wide(8, entropy);
  const uint64_t stale = wide.take().value();
  wide.give(stale);
  CHECK(wide.take().value() != stale);
}

TEST_CASE("every mr lies in a live region of each domain, and no region outlives its bindings") {
  checkProperty([] {
    Cache cache;
    std::vector<MrHandle*> bindings;
    for (size_t step = draw(1, 40); step > 0 || !bindings.empty(); step -= std::min<size_t>(step, 1)) {
      if (step > 0 && (bindings.empty() || draw(0, 4) < 3)) {
        const size_t offset = 32 * draw(0, 5);
        cache.domains[1].refuses = draw(0, 9) == 9;
        const Result<MrHandle*> bound = cache.registry.acquire({&cache.memory[offset], 32 * draw(0, 5)});
        RC_ASSERT(bound || cache.domains[1].refuses);
        if (bound) bindings.push_back(*bound);
      } else {
        std::swap(bindings[draw(0, bindings.size() - 1)], bindings.back());
        cache.registry.release(*bindings.back());
        bindings.pop_back();
      }
      std::set<uint64_t> keysInUse;
      for (const MrHandle* mr : bindings) {
        checkCovered(cache, *mr);
        if (mr->memory().bytes > 0) keysInUse.insert(mr->region(0).key(0));
      }
      for (const Ledger& domain : cache.domains) RC_ASSERT(domain.regions.size() == keysInUse.size());
    }
  });
}

TEST_CASE("a repeat or a part shares a region, but not once only parts vouch for it") {
  Cache cache;
  MrHandle& whole = cache.acquire(0, 256);
  MrHandle& repeat = cache.acquire(0, 256);
  const MrHandle& part = cache.acquire(64, 32);
  CHECK(cache.domains[0].regions.size() == 1);

  cache.registry.release(whole);
  cache.registry.release(repeat);
  CHECK(&cache.acquire(0, 256).region(0) != &part.region(0));
}

TEST_CASE("a refused registration gives its key back") {
  Cache cache(1);
  cache.domains[1].refuses = true;
  for (int i = 0; i < 300; ++i) REQUIRE(cache.registry.acquire({cache.memory.data(), 8}).error().message == "refused");
}

TEST_CASE("a range that is not memory is refused") {
  Cache cache;
  CHECK(cache.registry.acquire({nullptr, 8}).error().status == Status::InvalidArgument);
  CHECK(cache.registry.acquire({cache.memory.data(), SIZE_MAX}).error().status == Status::InvalidArgument);
}

}  // namespace
}  // namespace weft::fabric
