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
#include "fabric/fabric.h"
#include "fabric/gpus.h"
#include "fabric/host.h"
#include "link/wire.h"

namespace weft::link {

inline constexpr size_t kMaxEagerBytes = size_t{64} * 1024;
inline constexpr size_t kMaxHeaderBytes = 128;  // in front of an eager payload
inline constexpr size_t kMaxWorkers = 16;

// NCCL registers the buffer of each of its protocols by itself, so a registration's size tells which one it is for.
struct LowLatencyBuffers {
  size_t llBytes = size_t{512} * 1024;
  size_t ll128Bytes = 4'915'200;
};

struct Setup {
  fabric::Clock* clock = nullptr;
  fabric::Entropy* entropy = nullptr;
  fabric::Bootstrap* bootstrap = nullptr;
  // Carries control and eager messages, and the lanes too if there are no workers.
  fabric::Domain* domain = nullptr;
  // More domains over the same NICs, which then carry the lanes. Only with cheap endpoints and keys of our choosing.
  std::vector<fabric::Domain*> workers;

  // It can work only without workers, and with eager messages that one bulk transfer can carry.
  fabric::GpuDirect gpuDirect;

  std::shared_ptr<base::Cancellations> cancellations = std::make_shared<base::Cancellations>();
  std::string hostName;
  fabric::Time peerTimeout = std::chrono::seconds(60);  // zero for never
  // Messages up to this size travel with the control messages and are copied out in whole words.
  // At most kMaxEagerBytes, and kMaxHeaderBytes less than the provider's largest send. Peers must agree on it.
  size_t eagerBytes = kMaxEagerBytes;
  LowLatencyBuffers lowLatencyBuffers;
  // Describes what we tell NCCL that bears on its plans. Peers must agree on it, unless one of them leaves it empty.
  std::string ncclInputs;
  size_t leastStripeBytes = 0;  // of a message on one lane, before another lane gets any of it
  bool sharesRegistrations = true;
  // If set, sees each new buffer before it is used or registered.
  std::function<void(std::span<std::byte>)> placeBuffer;

  // The longest that a control endpoint takes.
  [[nodiscard]] size_t packetBytes() const { return kMaxHeaderBytes + std::max(eagerBytes, kMaxReasonBytes); }
};

}  // namespace weft::link
