#pragma once

#include <rdma/fi_domain.h>

#include <array>
#include <cstdint>

#include "fabric/fabric.h"
#include "ofi/library.h"

namespace weft::ofi {

class Region final : public fabric::Region {
 public:
  using Registrations = std::array<Fid<fid_mr>, fabric::kMaxNics>;
  using EngineOfNic = std::array<uint8_t, fabric::kMaxNics>;

  // `registrations` is indexed by engine, and all null if the provider need not know of this memory.
  Region(Registrations registrations, const EngineOfNic& engineOfNic)
      : registrations_(std::move(registrations)), engineOfNic_(engineOfNic) {}

  [[nodiscard]] uint64_t key(size_t nic) const override {
    fid_mr* registration = registrations_[engineOfNic_[nic]].get();
    return registration != nullptr ? fi_mr_key(registration) : 0;
  }

  static void* descriptorOf(const fabric::Buffer& buffer, size_t nic) {
    const auto* region = static_cast<const Region*>(buffer.region);
    fid_mr* registration = region != nullptr ? region->registrations_[region->engineOfNic_[nic]].get() : nullptr;
    return registration != nullptr ? fi_mr_desc(registration) : nullptr;
  }

 private:
  Registrations registrations_;
  EngineOfNic engineOfNic_;
};

}  // namespace weft::ofi
