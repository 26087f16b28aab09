#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "fabric/fabric.h"
#include "sim/arena.h"
#include "sim/gpus.h"
#include "sim/network.h"
#include "sim/refusal_log.h"

namespace weft::sim {

class Wire;
class Domain;

class Region final : public fabric::Region {
 public:
  Region(Domain& domain, const Memory& memory, fabric::Access access, std::vector<uint64_t> keys);
  ~Region() override;

  [[nodiscard]] uint64_t key(size_t nic) const override { return keys_.at(nic); }
  [[nodiscard]] Result<bool> isReady() const override;
  [[nodiscard]] bool takesWritesYet() const;
  [[nodiscard]] const Memory& memory() const { return memory_; }
  [[nodiscard]] bool covers(std::span<const std::byte> bytes) const;
  // Null unless a remote write of this size may land at this address.
  [[nodiscard]] std::byte* resolve(uint64_t address, size_t bytes) const;
  [[nodiscard]] const std::byte* resolveRead(uint64_t address, size_t bytes) const;

 private:
  friend class Domain;

  [[nodiscard]] std::byte* find(uint64_t address, size_t bytes) const;

  Domain& domain_;
  Memory memory_;
  fabric::Access access_;
  std::vector<uint64_t> keys_;  // by NIC
  Time readyAt_{};
  std::optional<Error> refusal_;  // which shows only then
};

// The simulated fabric::Domain: its regions and its completion queue.
class Domain final : public fabric::Domain {
 public:
  Domain(Wire& wire, size_t host, Arena& arena, Gpus& gpus, RefusalLog& refusals, bool isWorker);

  [[nodiscard]] const fabric::Traits& traits() const override;
  [[nodiscard]] std::span<const fabric::Nic> nics() const override { return nics_; }
  Result<std::unique_ptr<fabric::Endpoint>> openEndpoint(size_t nic, std::span<const fabric::Address> retired) override;
  Result<std::unique_ptr<fabric::Region>> registerMemory(const Memory& memory, fabric::Access access,
                                                         uint64_t key) override;
  Result<std::unique_ptr<fabric::Region>> registerSoon(const Memory& memory, uint64_t key) override;
  size_t poll(std::span<fabric::Completion> completions) override;
  void catchUp() override;
  [[nodiscard]] bool holds(std::span<const std::byte> bytes) const override;
  void checkWrites(const fabric::WriteLocator* locator) override { locator_ = locator; }
  [[nodiscard]] fabric::Supply endpointSupply() override;
  [[nodiscard]] fabric::NicSet nicsWithoutCarrier() override;

  Arena& arena() { return arena_; }
  Gpus& gpus() { return gpus_; }
  void complete(const fabric::Completion& completion, size_t endpointId);
  void loseSomeImmediates(size_t endpointId);
  // Runs `action` now, or in the next poll if that is when this provider moves bytes.
  void whenProgressed(Action action);

  // Checks the buffer against its region, and returns it as the NIC sees it.
  fabric::Buffer checkBuffer(const fabric::Buffer& buffer);
  [[nodiscard]] const Region* regionWith(uint64_t key, size_t nic) const;
  [[nodiscard]] bool everHad(uint64_t key) const { return keysEverUsed_.contains(key); }
  [[nodiscard]] size_t regions() const { return regions_.size(); }
  [[nodiscard]] size_t userRegions() const;
  // The arena judges the caller's memory. The transport's own may be freed once it is not registered.
  [[nodiscard]] bool isSafeToTouch(std::span<const std::byte> bytes) const;

 private:
  friend class Region;
  struct Queued {
    fabric::Completion completion;
    size_t endpointId;
  };

  Error refuse(Mark mark, std::string_view what, bool ofCallersMemory);
  [[nodiscard]] bool isCallersMemory(const Memory& memory) const;
  std::vector<uint64_t> keysFor(uint64_t requested);
  bool holds(std::span<const std::byte> bytes, bool release) const;
  void progress();
  void queueImmediates();
  void check(fabric::Completion& completion);
  size_t shuffleAndWithhold(size_t queuedBefore);

  Wire& wire_;
  World& world_;
  size_t host_;
  Arena& arena_;
  Gpus& gpus_;
  RefusalLog& refusals_;
  bool isWorker_;
  std::vector<fabric::Nic> nics_;
  std::set<const fabric::Region*> regions_;
  std::map<std::pair<uint64_t, size_t>, const Region*> byKeyAndNic_;
  std::set<uint64_t> keysEverUsed_;
  std::deque<Queued> queue_;
  std::vector<Queued> lagging_;  // immediates that a worker has yet to queue
  const fabric::WriteLocator* locator_ = nullptr;
  std::vector<Action> awaitingPoll_;
  mutable Time heldAt_{};
  mutable size_t timesHeldThen_ = 0;
};

}  // namespace weft::sim
