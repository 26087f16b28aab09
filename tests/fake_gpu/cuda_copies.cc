// Contexts that the plugin makes, and their streams. Each such stream is a thread that runs its operations well after
// their calls, and reads their sources only then. The streams of a primary context copy at once.
#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <list>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "fake_gpu/card.h"
#include "fake_gpu/cuda.h"

namespace weft::fake_gpu {
namespace {

constexpr int kNotReady = 600;
constexpr int kIllegalAddress = 700;
constexpr unsigned kNonBlocking = 1;

thread_local std::vector<void*> contextStack;

class LateStream {
 public:
  LateStream() {
    std::thread([this] { work(); }).detach();
  }

  int add(std::function<void()> operation) {
    checkCaller();
    const std::scoped_lock lock(mutex_);
    waiting_.push_back(std::move(operation));
    added_.notify_one();
    return 0;
  }

  int query() {
    checkCaller();
    if (controls().copiesFail) return kIllegalAddress;
    const std::scoped_lock lock(mutex_);
    return waiting_.empty() ? 0 : kNotReady;
  }

 private:
  void checkCaller() const {
    if (contextStack.empty() || contextStack.back() != context_) die("a stream is used outside its context");
    if (!captureIsRelaxed()) die("a call on a stream would ruin a graph under capture");
  }

  [[noreturn]] void work() {
    for (std::unique_lock lock(mutex_);;) {
      added_.wait(lock, [&] { return !waiting_.empty(); });
      const size_t due = waiting_.size();
      lock.unlock();
      std::this_thread::sleep_for(std::chrono::microseconds(200));
      lock.lock();
      for (size_t count = 0; count < due && !controls().copiesAreHeld && !controls().copiesFail; ++count) {
        const std::function<void()>& next = waiting_.front();
        lock.unlock();
        next();
        lock.lock();
        waiting_.pop_front();
      }
    }
  }

  void* context_ = contextStack.back();
  std::mutex mutex_;
  std::condition_variable added_;
  std::deque<std::function<void()>> waiting_;
};

// Never destroyed, as the streams' threads run until the process has gone.
struct Driver {
  std::mutex mutex;
  std::list<int> contexts;
  std::list<LateStream> streams;
  std::vector<std::span<std::byte>> pinned;
}& driver = *new Driver;

// Null for a stream of a primary context.
LateStream* findLate(void* stream) {
  const std::scoped_lock lock(driver.mutex);
  const auto found = std::ranges::find_if(driver.streams, [&](const LateStream& late) { return &late == stream; });
  return found != driver.streams.end() ? &*found : nullptr;
}

LateStream& late(void* stream) {
  LateStream* found = findLate(stream);
  if (found == nullptr) die("work in the application's context can wait for running kernels");
  return *found;
}

template <class Byte>
Byte* pinned(Byte* data, size_t bytes) {
  const std::scoped_lock lock(driver.mutex);
  const auto holds = [&](std::span<std::byte> all) {
    return all.data() <= data && data + bytes <= all.data() + all.size();
  };
  if (std::ranges::none_of(driver.pinned, holds)) die("a copy of pageable memory can wait for running kernels");
  return data;
}

int copyInLater(std::byte* address, const std::byte* from, size_t bytes, void* stream) {
  return late(stream).add([=] { std::memcpy(contentsAt(address, bytes), pinned(from, bytes), bytes); });
}

// CUDA_MEMCPY2D.
struct Copy2d {
  struct Side {
    size_t x;
    size_t y;
    unsigned memoryType;
    std::byte* host;
    std::byte* device;
    void* array;
    size_t pitch;
  };

  Side from;
  Side to;
  size_t rowBytes;
  size_t rows;
};

}  // namespace

bool hasPushedContext() { return !contextStack.empty(); }

// NOLINTBEGIN(readability-identifier-naming): CUDA's names
WEFT_FAKE_ENTRY int cuCtxPushCurrent_v2(void* context) {
  contextStack.push_back(context);
  ++controls().pushedContexts;
  return 0;
}

WEFT_FAKE_ENTRY int cuCtxPopCurrent_v2(void** context) {
  if (contextStack.empty()) die("the application's context is popped");
  if (context != nullptr) *context = contextStack.back();
  contextStack.pop_back();
  --controls().pushedContexts;
  return 0;
}

WEFT_FAKE_ENTRY int cuCtxCreate_v2(void** context, unsigned /*flags*/, int device) {
  constexpr int kOutOfMemory = 2;
  if (!controls().hasRoomForAContext) return kOutOfMemory;
  const std::scoped_lock lock(driver.mutex);
  *context = &driver.contexts.emplace_back(device);
  return cuCtxPushCurrent_v2(*context);
}

WEFT_FAKE_WAITING_ENTRY(cuCtxDestroy_v2)

WEFT_FAKE_ENTRY int cuCtxSetLimit(int /*limit*/, size_t /*value*/) {
  if (contextStack.empty()) die("a limit of the application's context is changed");
  return 0;
}

WEFT_FAKE_ENTRY int cuMemHostAlloc(std::byte** data, size_t bytes, unsigned /*flags*/) {
  const std::scoped_lock lock(driver.mutex);
  *data = driver.pinned.emplace_back(static_cast<std::byte*>(std::malloc(bytes)), bytes).data();
  return 0;
}

WEFT_FAKE_ENTRY int cuMemRetainAllocationHandle(uint64_t* handle, const void* address) {
  *handle = reinterpret_cast<uintptr_t>(allocationAt(address).address);
  if (*handle == 0) return kInvalidValue;
  ++controls().retainedAllocations;
  return 0;
}

WEFT_FAKE_ENTRY int cuMemRelease(uint64_t /*handle*/) {
  --controls().retainedAllocations;
  return 0;
}

WEFT_FAKE_ENTRY int cuStreamCreate(void** stream, unsigned flags) {
  if (flags != kNonBlocking) die("a blocking stream would wait for running kernels");
  const std::scoped_lock lock(driver.mutex);
  *stream = contextStack.empty() ? makeStream() : &driver.streams.emplace_back();
  return 0;
}

WEFT_FAKE_ENTRY int cuStreamQuery(void* stream) { return late(stream).query(); }

WEFT_FAKE_ENTRY int cuStreamSynchronize(void* stream) {
  int code = findLate(stream) != nullptr ? kNotReady : 0;
  while (code == kNotReady && (code = cuStreamQuery(stream)) == kNotReady) {
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
  return code;
}

WEFT_FAKE_ENTRY int cuMemcpyHtoDAsync_v2(std::byte* address, const std::byte* from, size_t bytes, void* stream) {
  if (findLate(stream) != nullptr) return copyInLater(address, from, bytes, stream);
  copyIn(address, from, bytes, stream);
  return 0;
}

WEFT_FAKE_ENTRY int cuMemcpyDtoHAsync_v2(std::byte* to, const std::byte* address, size_t bytes, void* stream) {
  if (findLate(stream) != nullptr) {
    return late(stream).add([=] { std::memcpy(pinned(to, bytes), contentsAt(address, bytes), bytes); });
  }
  copyOut(to, address, bytes, stream);
  return 0;
}

// Only from the host to the GPU.
WEFT_FAKE_ENTRY int cuMemcpy2DAsync_v2(const void* copy, void* stream) {
  const auto& [from, to, rowBytes, rows] = *static_cast<const Copy2d*>(copy);
  if (from.memoryType != 1 || to.memoryType != 2 || std::min(from.pitch, to.pitch) < rowBytes) return kInvalidValue;
  for (size_t row = 0; row < rows; ++row) {
    copyInLater(to.device + (to.y + row) * to.pitch + to.x, from.host + (from.y + row) * from.pitch + from.x, rowBytes,
                stream);
  }
  return 0;
}

WEFT_FAKE_ENTRY int cuStreamWriteValue64_v2(void* stream, void* address, uint64_t value, unsigned flags) {
  auto* word = static_cast<std::byte*>(address);
  if (flags != 0 || reinterpret_cast<uintptr_t>(word) % sizeof value != 0) return kInvalidValue;
  const bool isOnGpu = allocationAt(word).address != nullptr;
  return late(stream).add([=] {
    std::byte* contents = isOnGpu ? contentsAt(word, sizeof value) : pinned(word, sizeof value);
    __atomic_store_n(reinterpret_cast<uint64_t*>(contents), value, __ATOMIC_RELEASE);
  });
}

// An event is whether it has been recorded, which it can be only in the default stream.
WEFT_FAKE_ENTRY int cuEventCreate(void** event, unsigned /*flags*/) {
  *event = new bool(false);
  return 0;
}

WEFT_FAKE_ENTRY int cuEventRecord(void* event, void* stream) {
  bool& recorded = *static_cast<bool*>(event);
  recorded = stream == nullptr && contextStack.empty();
  return recorded ? 0 : kInvalidValue;
}

WEFT_FAKE_ENTRY int cuEventQuery(void* event) {
  return *static_cast<bool*>(event) && controls().defaultStreamIsBusy ? kNotReady : 0;
}

WEFT_FAKE_ENTRY int cuEventDestroy_v2(void* event) {
  delete static_cast<bool*>(event);
  return 0;
}
// NOLINTEND(readability-identifier-naming)

}  // namespace weft::fake_gpu
