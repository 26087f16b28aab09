#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "host/numa.h"
#include "host/system.h"
#include "host/worker_domain.h"
#include "ofi/provider.h"
#include "plugin/plan.h"
#include "stats/identity.h"
#include "weft/status.h"
#include "weft/transport.h"

namespace weft::plugin {

// A device in use. Owns its transport and what that is built on: the domains, the workers and the bootstrap listener.
class OpenDevice {
 public:
  struct Params {
    const ofi::Provider& provider;
    const Plan& plan;
    const stats::Identity& identity;
    size_t device;
    size_t workers;
    host::NumaPlacement placement;
    const fabric::GpuDirect& gpuDirect;
    const std::shared_ptr<base::Cancellations>& cancellations;
    ofi::Standbys standbys = ofi::Standbys::With;
  };

  static Result<std::unique_ptr<OpenDevice>> open(const Params& params);

  ~OpenDevice() { logPacking(); }

  [[nodiscard]] Transport& transport() const { return *transport_; }
  [[nodiscard]] bool hasWorkers() const { return !workers_.empty(); }
  // The transport keeps working, on its callers' threads.
  void stopWorkers();

 private:
  [[nodiscard]] link::Setup makeSetup(const Params& params);
  // Once, when the device closes or the process exits.
  void logPacking() noexcept;

  std::optional<size_t> packingToLog_;  // the device's number
  host::SystemClock clock_;
  host::SystemEntropy entropy_;
  std::unique_ptr<fabric::Domain> domain_;
  std::vector<std::unique_ptr<host::WorkerDomain>> workers_;
  std::unique_ptr<fabric::Bootstrap> bootstrap_;
  std::unique_ptr<Transport> transport_;  // last, since it points to all the others
};

}  // namespace weft::plugin
