#pragma once

#include <rdma/fi_domain.h>

#include <array>
#include <cstdint>

#include "fabric/fabric.h"
#include "fabric/gpus.h"
#include "ofi/library.h"

namespace weft::ofi {

struct MrAttr {
  Memory memory;
  fabric::GpuVendor vendor = fabric::GpuVendor::None;  // of the process's GPUs
  uint64_t access = 0;
};

// Registers host memory, GPU memory or a dma-buf with one libfabric domain.
Result<void> registerMr(Fid<fid_mr>& registration, fid_domain* domain, const MrAttr& attr, uint64_t key);

// Whether that much more memory can be registered. A privileged process is not held to its limit, so only trying tells.
bool canLock(fid_domain* domain, size_t bytes);

class ClosingEndpoints;

// A region whose destruction can be made to wait for the closing endpoints that hold some of its bytes.
class GuardedRegion : public fabric::Region {
 public:
  void guardAgainst(ClosingEndpoints& closing, std::span<const std::byte> bytes) {
    closing_ = &closing;
    bytes_ = bytes;
  }

 protected:
  // Call before the registrations end.
  void awaitClosingEndpoints() const noexcept;

 private:
  ClosingEndpoints* closing_ = nullptr;
  std::span<const std::byte> bytes_;
};

// Memory registered with the libfabric domain of each CompletionQueue of a device.
class Region final : public GuardedRegion {
 public:
  using Registrations = std::array<Fid<fid_mr>, fabric::kMaxNics>;
  using CqOfNic = std::array<uint8_t, fabric::kMaxNics>;

  // `registrations` is indexed by queue, and all null if the provider need not know of this memory. `failed`
  // has a bit for each queue of standbys that could not register it.
  Region(Registrations registrations, const CqOfNic& cqOfNic, fabric::NicSet failed = 0)
      : registrations_(std::move(registrations)), cqOfNic_(cqOfNic), failed_(failed) {}
  ~Region() override { awaitClosingEndpoints(); }

  [[nodiscard]] bool lacks(size_t nic) const { return (failed_ & fabric::nicBit(cqOfNic_[nic])) != 0; }

  [[nodiscard]] uint64_t key(size_t nic) const override {
    fid_mr* registration = registrations_[cqOfNic_[nic]].get();
    return registration != nullptr ? fi_mr_key(registration) : lacks(nic) ? FI_KEY_NOTAVAIL : 0;
  }

  static void* descriptorOf(const fabric::Buffer& buffer, size_t nic) {
    const auto* region = static_cast<const Region*>(buffer.region);
    fid_mr* registration = region != nullptr ? region->registrations_[region->cqOfNic_[nic]].get() : nullptr;
    return registration != nullptr ? fi_mr_desc(registration) : nullptr;
  }

 private:
  Registrations registrations_;
  CqOfNic cqOfNic_;
  fabric::NicSet failed_;
};

}  // namespace weft::ofi
