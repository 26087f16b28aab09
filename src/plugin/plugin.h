#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>

#include "base/environment.h"
#include "coll/rank/groups.h"
#include "host/thread.h"
#include "plugin/nccl_library.h"
#include "plugin/topology_file.h"
#include "plugin/tuning.h"
#include "weft/status.h"
#include "weft/transport.h"

namespace weft::plugin {

class Runtime;

// The strings last as long as the process.
struct DeviceProperties {
  const char* name = nullptr;
  const char* pciPath = nullptr;  // null if the device is not on PCI
  uint64_t guid = 0;
  uint32_t speedMbps = 0;
  float latencyMicroseconds = 0;
  bool takesGpuPointers = false;
  bool takesDmaBufs = false;
};

// The plugin in one process: decides when its runtime starts and ends. Thread-safe; a call that fails has logged why.
class Plugin {
 public:
  // Never destroyed, so that threads which outlive main can still call. A forked child gets one of its own.
  static Plugin& instance();

  ~Plugin();

  // For callers that never finalize: the runtime stays until the process exits.
  Status initForGood(const NcclLibrary& nccl);
  // Stores a new owner, or null on failure.
  Status init(const NcclLibrary& nccl, uint64_t commId, Owner& owner);
  // Ends the runtime with its last owner, unless it is still needed. Anything that init did not give out is ignored.
  void finalize(Owner owner);
  // For the communicator that this thread is making. Older releases of NCCL do not give its id.
  TunerPlan tunerPlanFor(std::optional<uint64_t> commId);
  [[nodiscard]] bool servesRccl() const { return servesRccl_; }

  Status countDevices(int& count);
  Status describeDevice(int device, DeviceProperties& properties);
  Status openDevice(int device, Transport*& transport);

  // Follows the closing of a comm, since the process may end next without running any handler. See base/delivery.h.
  void awaitDelivery();

  Status invite(Owner owner, int device, coll::CollListener*& invitation);
  void withdraw(coll::CollListener& invitation);
  // Blocks until the group has formed, or has failed to.
  Status join(coll::CollListener& invitation, std::span<const coll::CollHandle> handles, uint32_t rank,
              CollComm*& comm);

 private:
  struct Communicator {
    uint64_t id;
  };

  explicit Plugin(const Plugin* parent);
  static void atExit();

  Status start(const NcclLibrary& nccl);
  Status startForGood(const NcclLibrary& nccl);
  Status startRuntime(const base::Environment& environment);
  void adviseNccl(const base::Environment& environment);
  void restrictProtocols(const base::Environment& environment);
  Status requireRuntime();
  Status requireDevice(int device);
  const char* keepForGood(const std::string& text);
  void windDown();
  bool isDelivering();

  const unsigned forkDepth_;
  const Plugin* const parent_;  // as it was at the fork; its locks and threads are not ours

  std::mutex mutex_;
  std::unique_ptr<Runtime> runtime_;
  std::list<Communicator> owners_;  // their addresses are the owners
  NcclLibrary nccl_;
  std::atomic<bool> servesRccl_{false};
  bool chosen_ = false;  // NCCL_NET names no other network
  bool hasDefaultName_ = false;
  bool pinned_ = false;
  bool exiting_ = false;
  std::set<std::string> keptStrings_;
  std::string ourNcclProto_;  // what we set NCCL_PROTO to, which a later runtime must not take for the user's wish
  TopologyFile topologyFile_;

  host::Thread exitThread_;
  std::atomic<uint64_t> exitSteps_{0};  // grows for as long as that thread is not stuck
  std::atomic<bool> woundDown_{false};
};

}  // namespace weft::plugin
