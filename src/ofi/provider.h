// The entry point of src/ofi: loads libfabric, picks a provider and its NICs, and opens domains on them.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "fabric/fabric.h"
#include "fabric/gpus.h"
#include "ofi/ib_settings.h"
#include "topo/layout.h"
#include "topo/pci.h"
#include "topo/selection.h"
#include "weft/interface.h"
#include "weft/status.h"

namespace weft::ofi {

// What the protocol needs for bulk data, besides plain messages.
enum class BulkCaps : uint8_t { WritesOrTags, Writes, Tags };

// What the user's settings and the process's GPUs ask of a provider.
struct Hints {
  std::string provider;  // FI_PROVIDER; empty if unset
  topo::NicHints nics;
  BulkCaps bulkCaps = BulkCaps::WritesOrTags;
  bool tagsOnEfa = false;  // on EFA, overrides `bulkCaps` with Tags
  // The EFA NIC writes each 128 bytes in order, though it declines to promise so. p5en's declines only because it may
  // write the same bytes twice, which NCCL's protocols do not mind.
  bool efaOrdersWrites = false;

  size_t nicsPerDevice = fabric::kMaxMembers;  // at most
  fabric::GpuVendor gpuVendor = fabric::GpuVendor::None;

  IbSettings ib{};
};

// The NICs that NCCL sees as one.
struct DeviceInfo {
  std::string name;                              // of its first NIC
  std::vector<fabric::Nic> nics;                 // 1 to kMaxMembers; an unknown speed is topo::kAssumedSpeedMbps
  std::vector<fabric::Nic> standbys;             // its domains have these too, but they count in nothing here
  std::vector<fabric::Nic> bootstrapInterfaces;  // for the bootstrap listener, best first
  std::string pciPath;                           // of its first NIC, under /sys/devices; empty if it is not on PCI
  uint32_t speedMbps = 0;                        // the sum over its NICs
};

enum class Standbys : uint8_t { With, Without };

// Whether a domain's completion queues have a wait object.
enum class WaitObject : uint8_t {
  None,  // the cheapest polls
  Fd,    // for a worker: has a wakeDescriptor() if the traits say cheapEndpoints
};

// How one registration of GPU memory has fared on one NIC.
struct GpuTrial {
  enum class Outcome : uint8_t {
    Passed,
    Refused,  // it was not registered, which is ordinary for one of the two kinds
    Silent,   // a transfer did not end in time
    Faulty,   // a transfer failed, or moved the wrong bytes
  };

  Outcome outcome = Outcome::Passed;
  std::string why{};

  [[nodiscard]] bool passed() const { return outcome == Outcome::Passed; }
  [[nodiscard]] bool isAlarming() const { return outcome > Outcome::Refused; }
};

// Thread-safe. The domains that it opens may outlive it.
class Provider : public Interface {
 public:
  [[nodiscard]] virtual const std::string& libraryVersion() const = 0;  // as in "1.17"
  [[nodiscard]] virtual const fabric::Traits& traits() const = 0;
  [[nodiscard]] virtual std::span<const DeviceInfo> devices() const = 0;  // at least one
  // Where the devices are, one entry for each. The tree is empty if no NIC is on PCI.
  [[nodiscard]] virtual std::span<const topo::DeviceLocation> locations() const = 0;
  [[nodiscard]] virtual const topo::PciTree& pciTree() const = 0;

  [[nodiscard]] virtual Result<std::unique_ptr<fabric::Domain>> openDomain(
      size_t device, WaitObject waitObject, Standbys standbys = Standbys::With) const = 0;

  // Why the trait takesGpuMemory is false, though the hints named a GPU vendor.
  [[nodiscard]] virtual std::string gpuObstacle() const = 0;
  // Has one NIC of the device, counting its standbys last, write to each sample and read that back. It waits for no
  // transfer longer than `timeout`. A sample has at least 8 KiB. Needs the trait takesGpuMemory.
  [[nodiscard]] virtual std::vector<GpuTrial> tryGpuMemory(size_t device, size_t nic, std::span<const Memory> samples,
                                                           std::chrono::milliseconds timeout) const = 0;
};

// The error, which has not been logged, says what was asked for, what exists and what to change.
// libfabric reads FI_PROVIDER itself, once per process, so `asked.provider` can only narrow what that allows.
Result<std::unique_ptr<Provider>> chooseProvider(const Hints& asked);

}  // namespace weft::ofi
