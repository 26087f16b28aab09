// The way into libfabric: loads it, picks a provider and its NICs, and opens domains on them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "fabric/fabric.h"
#include "fabric/gpus.h"
#include "topo/layout.h"
#include "topo/pci.h"
#include "topo/selection.h"
#include "weft/interface.h"
#include "weft/status.h"

namespace weft::ofi {

// What the protocol needs for bulk data, besides plain messages.
enum class Need : uint8_t { WritesOrTags, Writes, Tags };

struct Wishes {
  std::string provider;  // FI_PROVIDER; empty if unset
  topo::NicWishes nics;
  Need need = Need::WritesOrTags;
  bool tagsOnEfa = false;  // overrides `need` there

  size_t nicsPerDevice = fabric::kMaxNics;  // at most
  size_t keyBytes = sizeof(uint64_t);       // at most, where the keys are ours to pick
  size_t completionsPerRead = SIZE_MAX;     // at most
  fabric::GpuVendor gpuVendor = fabric::GpuVendor::None;
};

// The NICs that NCCL sees as one.
struct Device {
  std::string name;                              // of its first NIC
  std::vector<fabric::Nic> nics;                 // 1 to kMaxNics; an unknown speed is given as topo::kAssumedSpeedMbps
  std::vector<fabric::Nic> bootstrapInterfaces;  // where its side channel listens: the NICs themselves if they have IP
  std::string pciPath;                           // of its first NIC, under /sys/devices; empty if it is not on PCI
  uint32_t speedMbps = 0;                        // the sum over its NICs
};

enum class Waiting : uint8_t {
  Never,         // the cheapest polls
  OnDescriptor,  // for a worker: has a wakeDescriptor() if the traits say cheapEndpoints
};

// Thread-safe. Its domains do not depend on it.
class Provider : public Interface {
 public:
  [[nodiscard]] virtual const std::string& libraryVersion() const = 0;  // as in "1.17"
  [[nodiscard]] virtual const fabric::Traits& traits() const = 0;
  [[nodiscard]] virtual std::span<const Device> devices() const = 0;  // at least one
  // Where the devices are, one entry for each. The tree is empty if no NIC is on PCI.
  [[nodiscard]] virtual std::span<const topo::Footprint> footprints() const = 0;
  [[nodiscard]] virtual const topo::PciTree& pciTree() const = 0;

  [[nodiscard]] virtual Result<std::unique_ptr<fabric::Domain>> openDomain(size_t device, Waiting waiting) const = 0;

  // Why the traits do not say takesGpuMemory, though a vendor was wished for.
  [[nodiscard]] virtual std::string gpuObstacle() const = 0;
  // Where they do: registers the memory with each of the device's NICs, and lets go of it again.
  [[nodiscard]] virtual Result<void> tryGpuMemory(size_t device, const Memory& memory) const = 0;
};

// The error, which has not been logged, says what was asked for, what exists and what to change.
// libfabric reads FI_PROVIDER itself, once per process, so `asked.provider` can only narrow what that allows.
Result<std::unique_ptr<Provider>> chooseProvider(const Wishes& asked);

}  // namespace weft::ofi
