#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <set>
#include <span>
#include <string>

#include "base/environment.h"
#include "coll/groups.h"
#include "host/thread.h"
#include "plugin/topology_file.h"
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
  Status initForGood();
  // Stores a new owner, or null on failure.
  Status init(uint64_t commId, Owner& owner);
  // Ends the runtime with its last owner, unless it is still needed. Anything that init did not give out is ignored.
  void finalize(Owner owner);
  // Whether that communicator has chosen Weft, on a provider whose every message is a system call.
  bool carriesOverSockets(uint64_t commId);

  Status countDevices(int& count);
  Status describeDevice(int device, DeviceProperties& properties);
  Status openDevice(int device, Transport*& transport);

  Status invite(Owner owner, int device, coll::Invitation*& invitation);
  void withdraw(coll::Invitation& invitation);
  // Blocks until the group has formed, or has failed to.
  Status join(coll::Invitation& invitation, std::span<const coll::CollHandle> handles, uint32_t rank, CollComm*& comm);

 private:
  struct Communicator {
    uint64_t id;
  };

  explicit Plugin(const Plugin* parent);
  static void atExit();

  // The versions of NCCL that can finalize are also those that take our tuner.
  Status start(bool takesTuner);
  Status startForGood();
  void guardAndAnnounce(const base::Environment& environment, bool takesTuner);
  void adviseNccl(const base::Environment& environment);
  [[nodiscard]] bool isChosenOnSockets(const base::Environment& environment) const;
  Status requireRuntime();
  Status requireDevice(int device);
  const char* keepForGood(const std::string& text);
  void windDown();

  const unsigned forkDepth_;
  const Plugin* const parent_;  // as it was at the fork; its locks and threads are not ours

  std::mutex mutex_;
  std::unique_ptr<Runtime> runtime_;
  std::list<Communicator> owners_;  // their addresses are the owners
  bool pinned_ = false;
  bool exiting_ = false;
  std::set<std::string> keptStrings_;
  std::string ourNcclProto_;  // what we set NCCL_PROTO to, which a later runtime must not take for the user's wish
  TopologyFile topologyFile_;

  host::Thread exitThread_;
  std::atomic<bool> woundDown_{false};
};

}  // namespace weft::plugin
