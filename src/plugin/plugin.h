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
#include "plugin/one_sided.h"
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

// The process-wide singleton behind the ABI. It creates the Runtime at the first init and destroys it after the last
// finalize. Thread-safe. A call that fails has logged why.
class Plugin {
 public:
  // Never destroyed, so that threads which outlive main can still call. A forked child gets one of its own.
  static Plugin& instance();

  ~Plugin();

  // For the ABI versions before 11, which have no finalize: the runtime stays until the process exits.
  Status initPermanently(const NcclLibrary& nccl);
  // Stores the new communicator's Owner, which NCCL keeps as its context, or null on failure.
  Status init(const NcclLibrary& nccl, uint64_t commId, Owner& owner);
  // The same for one-sided operations. It fails, with only a remark in the log, if they are not to be offered.
  Status initOneSided(const NcclLibrary& nccl, Owner& owner);
  // The last owner's finalize destroys the runtime, unless comms are still open. An unknown owner is ignored.
  void finalize(Owner owner);
  // For the communicator that this thread is making. Older releases of NCCL do not give its id.
  TunerPlan tunerPlanFor(std::optional<uint64_t> commId, Spread spread);
  [[nodiscard]] bool servesRccl() const { return servesRccl_; }

  Status countDevices(int& count);
  Status describeDevice(int device, DeviceProperties& properties);
  // Call when this thread has asked the net or CollNet table about a device.
  static void noteNetworkInUse();
  Status openDevice(int device, Transport*& transport);

  // Call after closing a comm: the process may exit next without running exit handlers. See base/delivery.h.
  void awaitDelivery();

  Status openCollListener(Owner owner, int device, coll::CollListener*& listener);
  void closeCollListener(coll::CollListener& listener);
  // Blocks until the group has formed, or has failed to.
  Status join(coll::CollListener& listener, std::span<const coll::CollHandle> handles, uint32_t rank, CollComm*& comm);

  Status listenOneSided(Owner owner, int device, Handle& handle, OneSided::GroupListener*& listener);
  // For a caller who holds one of its listeners or groups, which keep the runtime alive.
  OneSided& oneSided();

 private:
  struct Communicator {
    std::optional<uint64_t> id;           // none if it is an owner only for one-sided operations
    std::optional<size_t> aggregators{};  // the fewest that one of its CollNet groups started with
  };

  explicit Plugin(const Plugin* parent);
  static void atExit();

  Status start(const NcclLibrary& nccl);
  Status startPermanently(const NcclLibrary& nccl);
  Status startRuntime(const base::Environment& environment);
  void adviseNccl(const base::Environment& environment);
  void restrictProtocols(const base::Environment& environment);
  [[nodiscard]] bool tunerServes() const;
  Status requireRuntime();
  Status requireDevice(int device);
  const char* intern(const std::string& text);
  void shutDownAtExit();
  bool isDelivering();

  const unsigned forkDepth_;
  const Plugin* const parent_;  // in a forked child, the parent's instance; never use its locks or threads

  std::mutex mutex_;
  std::unique_ptr<Runtime> runtime_;
  std::list<Communicator> owners_;  // an Owner is the address of an element
  NcclLibrary nccl_;
  std::atomic<bool> servesRccl_{false};
  bool chosen_ = false;          // NCCL_NET names no other network
  bool asksForCollNet_ = false;  // in NCCL_ALGO
  bool hasDefaultName_ = false;  // see answerToDefaultName
  bool pinned_ = false;          // the runtime stays until the process exits
  bool exiting_ = false;
  bool hasDeclinedOneSided_ = false;
  std::set<std::string> internedStrings_;
  std::string ourNcclProto_;  // the value that Weft gave NCCL_PROTO, so that it is not mistaken for the user's
  TopologyFile topologyFile_;

  host::Thread exitThread_;
  std::atomic<uint64_t> exitSteps_{0};  // grows while the exit thread is making progress
  std::atomic<bool> shutDown_{false};
};

}  // namespace weft::plugin
