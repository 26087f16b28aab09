#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "base/environment.h"
#include "base/settings.h"
#include "coll/rank/groups.h"
#include "host/background_thread.h"
#include "host/cpu_share.h"
#include "host/system.h"
#include "ofi/provider.h"
#include "plugin/gpu_support.h"
#include "plugin/one_sided.h"
#include "plugin/open_device.h"
#include "plugin/plan.h"
#include "plugin/platform.h"
#include "plugin/publisher.h"
#include "topo/layout.h"
#include "weft/status.h"
#include "weft/transport.h"

namespace weft::plugin {

enum class Role : uint8_t { Rank, Aggregator };

// Everything that exists between init and finalize: the provider, the open devices, the groups and the
// background thread. For one thread at a time, which Plugin's lock ensures.
class Runtime {
 public:
  // Finds the devices but opens none, since a rank uses few of a host's. The error has not been logged.
  static Result<std::unique_ptr<Runtime>> discover(const base::Environment& environment, Role role = Role::Rank);

  Runtime(std::unique_ptr<ofi::Provider> provider, Plan plan, base::Settings settings, const Platform& platform,
          GpuSupport gpus, stats::Snapshot constants);

  [[nodiscard]] const ofi::Provider& provider() const { return *provider_; }
  [[nodiscard]] const Plan& plan() const { return plan_; }
  [[nodiscard]] const base::Settings& settings() const { return settings_; }
  [[nodiscard]] size_t cpuShare() const { return host::cpuShare(presence_.measure()); }
  [[nodiscard]] const Platform& platform() const { return platform_; }
  [[nodiscard]] fabric::GpuVendor gpuVendor() const { return gpus_.vendor(); }
  [[nodiscard]] gpu::Driver* gpuDriver() const { return gpus_.driver(); }
  [[nodiscard]] bool hasGpuDirect() const { return gpus_.worksAnywhere(); }
  // The count that NCCL sees: the provider's devices, followed by their copies (OFI_NCCL_NIC_DUP_CONNS).
  [[nodiscard]] size_t deviceCount() const { return devices_.size() * plan_.deviceCopies; }
  [[nodiscard]] const fabric::GpuDirect& gpuDirect(size_t device) const { return gpus_.of(device % devices_.size()); }
  // The provider's devices as a tree of GPUs and NICs.
  [[nodiscard]] std::vector<topo::Branch> layout() const;
  // What NCCL_TOPO_FILE should hold; empty if NCCL needs none.
  [[nodiscard]] std::string topologyCorrections(uint64_t hostHash) const;
  [[nodiscard]] const std::string& hostName() const { return identity().host; }
  [[nodiscard]] const stats::Identity& identity() const { return constants_.identity; }
  // The parts of a snapshot that never change.
  [[nodiscard]] const stats::Snapshot& constants() const { return constants_; }
  // One line for the log. `transport` takes the place of the provider's and the protocol's own names.
  [[nodiscard]] std::string summary(std::string transport = {}) const;
  // What a rank and an aggregator must agree on. They compare this text, so it is part of the CollNet protocol.
  [[nodiscard]] std::string wireConfig() const;

  // Opens the device on first use. A copy shares the original's transport.
  Result<Transport*> transport(size_t device);
  // Opens a new instance of a device, whose progress the caller must drive. WEFT_WORKERS overrides `mostWorkers`.
  Result<std::unique_ptr<OpenDevice>> openInstance(size_t device, size_t mostWorkers);

  [[nodiscard]] coll::Groups& groups() { return groups_; }
  [[nodiscard]] OneSided& oneSided() { return oneSided_; }
  // Completes a group's setup, for a device that is open.
  void fitToDevice(size_t device, coll::Setup& setup) const;

  void release(Owner owner);
  // Whether the process should go on waiting for the delivery of what closed comms have reported as sent.
  bool isDelivering();
  void prepareToExit();
  // Waits until peers have acknowledged all that was sent, but no longer than `timeout`. Returns whether they have.
  bool drain(std::chrono::milliseconds timeout);
  [[nodiscard]] bool inUse();
  // Permanent. Open devices keep working on their callers' threads; no more can be opened.
  void stopThreads();

 private:
  [[nodiscard]] size_t workersFor(const ofi::DeviceInfo& device) const;
  [[nodiscard]] host::NumaPlacement placementFor(size_t device, size_t workers) const;
  [[nodiscard]] std::string describe(const ofi::DeviceInfo& device) const;
  [[nodiscard]] std::vector<Transport*> openTransports() const;
  [[nodiscard]] std::vector<Delivering*> deliverers();

  std::unique_ptr<ofi::Provider> provider_;
  Plan plan_;
  base::Settings settings_;
  Platform platform_;
  GpuSupport gpus_;
  host::SystemEntropy entropy_;
  host::RankPresence presence_{entropy_};
  std::shared_ptr<base::Cancellations> cancellations_ = std::make_shared<base::Cancellations>();
  bool stopped_ = false;
  std::vector<std::unique_ptr<OpenDevice>> devices_;  // null until first used
  coll::Groups groups_;
  OneSided oneSided_{gpus_.driver()};
  stats::Snapshot constants_;
  Publisher publisher_;
  host::BackgroundThread background_;  // last, so that it stops before the devices close
};

}  // namespace weft::plugin
