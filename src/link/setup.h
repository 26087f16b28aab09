// Everything that a transport is built from. The objects pointed to outlive it.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/delivery.h"
#include "base/packing.h"
#include "fabric/fabric.h"
#include "fabric/gpus.h"
#include "fabric/host.h"
#include "link/wire.h"

namespace weft::link {

inline constexpr size_t kMaxEagerBytes = size_t{64} * 1024;
inline constexpr size_t kMaxHeaderBytes = 128;              // in front of an eager payload
inline constexpr size_t kMaxProbeBytes = size_t{9} * 1024;  // fills the largest jumbo frame
inline constexpr size_t kMaxWorkers = 16;

// How many threads carry a device's lanes under a protocol that stripes. The caller is one more beside a worker or two.
// Beside more, the time for which its copies hold up NCCL costs more than they add.
constexpr size_t laneThreads(size_t workers) { return workers <= 2 ? workers + 1 : workers; }

// NCCL registers the buffer of each of its protocols by itself, so a registration's size tells which one it is for.
struct LowLatencyBuffers {
  size_t llBytes = size_t{512} * 1024;
  size_t ll128Bytes = 4'915'200;
};

struct Setup {
  fabric::Clock* clock = nullptr;
  fabric::Entropy* entropy = nullptr;
  fabric::Bootstrap* bootstrap = nullptr;
  // Carries control and eager messages, and lanes too if there are few workers.
  fabric::Domain* domain = nullptr;
  // One domain for each worker thread, over the same NICs. They need cheapEndpoints, and keys that we pick.
  std::vector<fabric::Domain*> workers;

  // GPUDirect needs a setup without workers, and eager messages that fit in one bulk post.
  fabric::GpuDirect gpuDirect;

  std::shared_ptr<base::Cancellations> cancellations = std::make_shared<base::Cancellations>();
  stats::Identity identity;
  fabric::Time peerTimeout = std::chrono::seconds(60);  // zero for never
  // Messages up to this size travel with the control messages and are copied out in whole words.
  // At most kMaxEagerBytes, and kMaxHeaderBytes less than the provider's largest send. Peers must agree on it.
  size_t eagerBytes = kMaxEagerBytes;
  LowLatencyBuffers lowLatencyBuffers;
  // Describes what we tell NCCL that bears on its plans. Peers must agree on it, unless one of them leaves it empty.
  std::string ncclInputs;
  bool sharesRegistrations = true;
  base::Packing packing = base::Packing::Off;  // other than Off, it needs a clock that workers may read too
  // If set, sees each new buffer before it is used or registered.
  std::function<void(std::span<std::byte>)> placeBuffer;

  // The size of the longest packet.
  [[nodiscard]] size_t packetBytes() const {
    return std::max(kMaxHeaderBytes + std::max(eagerBytes, kMaxReasonBytes),
                    std::min(kMaxProbeBytes, domain->traits().maxSendBytes));
  }
};

}  // namespace weft::link
