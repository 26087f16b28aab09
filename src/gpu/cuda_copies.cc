// Copies that go on while a kernel waits for them.
//
// The streams of a context share a few hardware queues and one lock. So a copy in the application's context can land
// behind work that waits for the kernel, or wait for a cudaFree or a module load that does. A context of our own shares
// neither. Contexts take turns on the SMs, for milliseconds each, so everything here must run on a copy engine.
#include "gpu/cuda_copies.h"

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

#include "base/try.h"

namespace weft::gpu {
namespace {

// CUDA_MEMCPY2D.
struct Copy2d {
  struct Side {
    size_t x = 0;
    size_t y = 0;
    unsigned memoryType = 0;
    const void* host = nullptr;
    const void* device = nullptr;
    void* array = nullptr;
    size_t pitch = 0;
  };

  Side from;
  Side to;
  size_t rowBytes = 0;
  size_t rows = 0;
};
static_assert(sizeof(Copy2d) == 128);

struct CopyApi {
  bool bind(const LoadedLibrary& library) {
    return library.bind(getErrorName, "cuGetErrorName") && library.bind(getDevice, "cuDeviceGet") &&
           library.bind(createContext, "cuCtxCreate_v2") && library.bind(destroyContext, "cuCtxDestroy_v2") &&
           library.bind(pushContext, "cuCtxPushCurrent_v2") && library.bind(popContext, "cuCtxPopCurrent_v2") &&
           library.bind(setLimit, "cuCtxSetLimit") &&
           library.bind(exchangeCaptureMode, "cuThreadExchangeStreamCaptureMode") &&
           library.bind(allocatePinned, "cuMemHostAlloc") && library.bind(createStream, "cuStreamCreate") &&
           library.bind(queryStream, "cuStreamQuery") && library.bind(finishStream, "cuStreamSynchronize") &&
           library.bind(copyIn, "cuMemcpyHtoDAsync_v2") && library.bind(copyOut, "cuMemcpyDtoHAsync_v2") &&
           library.bind(copy2d, "cuMemcpy2DAsync_v2") && library.bind(store, "cuStreamWriteValue64_v2") &&
           library.bind(retainAllocation, "cuMemRetainAllocationHandle") &&
           library.bind(releaseAllocation, "cuMemRelease");
  }

  [[nodiscard]] Result<void> check(const char* call, int code) const {
    return code == 0 ? Result<void>() : cudaFailure(getErrorName, call, code);
  }

  int (*getErrorName)(int code, const char** name) = nullptr;
  int (*getDevice)(int* device, int ordinal) = nullptr;
  int (*createContext)(void** context, unsigned flags, int device) = nullptr;
  int (*destroyContext)(void* context) = nullptr;
  int (*pushContext)(void* context) = nullptr;
  int (*popContext)(void** context) = nullptr;
  int (*setLimit)(int limit, size_t value) = nullptr;
  int (*exchangeCaptureMode)(int* mode) = nullptr;
  int (*allocatePinned)(std::byte** data, size_t bytes, unsigned flags) = nullptr;
  int (*createStream)(void** stream, unsigned flags) = nullptr;
  int (*queryStream)(void* stream) = nullptr;
  int (*finishStream)(void* stream) = nullptr;
  int (*copyIn)(std::byte* to, const std::byte* from, size_t bytes, void* stream) = nullptr;
  int (*copyOut)(std::byte* to, const std::byte* from, size_t bytes, void* stream) = nullptr;
  int (*copy2d)(const void* copy, void* stream) = nullptr;
  int (*store)(void* stream, void* word, uint64_t value, unsigned flags) = nullptr;
  int (*retainAllocation)(uint64_t* allocation, const void* data) = nullptr;
  int (*releaseAllocation)(uint64_t allocation) = nullptr;
};

class CudaCopyEngine final : public fabric::CopyEngine {
 public:
  explicit CudaCopyEngine(const CopyApi& api) : api_(api) {}

  Result<void> open(int gpu, size_t pinnedBytes) {
    const RelaxedCapture relaxed(api_.exchangeCaptureMode);
    int device = 0;
    WEFT_TRY(api_.check("cuDeviceGet", api_.getDevice(&device, gpu)));
    if (const Result<void> made = api_.check("cuCtxCreate", api_.createContext(&context_, 0, device)); !made) {
      return fail(Status::SystemError,
                  "Weft cannot make its CUDA context, for which the GPU needs about 600 MiB free: {}",
                  made.error().message);
    }
    const Result<void> filled = fillContext(pinnedBytes);
    leave();
    if (!filled) api_.destroyContext(context_);
    return filled;
  }

  [[nodiscard]] std::span<std::byte> pinnedMemory() const override { return pinned_; }
  [[nodiscard]] fabric::CopyQueue& inward() override { return inward_; }
  [[nodiscard]] fabric::CopyQueue& outward() override { return outward_; }
  [[nodiscard]] const std::optional<Error>& error() const override { return error_; }
  void enter() override { api_.pushContext(context_); }
  void leave() override { api_.popContext(nullptr); }

 private:
  // As cuda.h numbers them.
  static constexpr int kLimitOfStack = 0;
  static constexpr int kLimitOfHeap = 2;
  static constexpr unsigned kMappedForGpu = 2;
  static constexpr unsigned kNonBlocking = 1;
  static constexpr unsigned kInHostMemory = 1;
  static constexpr unsigned kInGpuMemory = 2;
  static constexpr int kNotReady = 600;

  class Queue final : public fabric::CopyQueue {
   public:
    explicit Queue(CudaCopyEngine& engine) : engine_(engine), api_(engine.api_) {}

    Result<void> open(std::byte* mark) {
      latestMark_ = std::construct_at(reinterpret_cast<std::atomic<uint64_t>*>(mark));
      return api_.check("cuStreamCreate", api_.createStream(&stream_, kNonBlocking));
    }

    // The driver gives a short copy to the SMs, unless it has two rows. That cannot be helped for a single byte.
    void copyIn(std::byte* onGpu, std::span<const std::byte> pinned) override {
      constexpr size_t kShort = size_t{128} * 1024;
      const size_t bytes = pinned.size();
      if (bytes == 1 || bytes >= kShort)
        return run("cuMemcpyHtoDAsync", api_.copyIn, onGpu, pinned.data(), bytes, stream_);
      copyInTwoRows(onGpu, pinned.data(), bytes / 2);
      if (bytes % 2 == 1) copyInTwoRows(onGpu + bytes - 2, &pinned[bytes - 2], 1);
    }
    void copyOut(std::span<std::byte> pinned, const std::byte* onGpu) override {
      run("cuMemcpyDtoHAsync", api_.copyOut, pinned.data(), onGpu, pinned.size(), stream_);
    }
    void store(std::byte* onGpu, uint64_t value) override {
      run("cuStreamWriteValue64", api_.store, stream_, onGpu, value, 0U);
    }
    void mark(uint64_t number) override {
      store(reinterpret_cast<std::byte*>(latestMark_), number);
      lastQueued_ = number;
    }

    // Reading a mark costs no call of the driver's, but shows no fault either. So a long wait asks.
    [[nodiscard]] uint64_t latestMark() override {
      constexpr unsigned kReadsPerQuery = 4096;
      const uint64_t latest = latestMark_->load(std::memory_order_acquire);
      if (latest != lastQueued_ && ++vainReads_ % kReadsPerQuery == 0) run("a copy", api_.queryStream, stream_);
      return latest;
    }
    void finish() override { run("a copy", api_.finishStream, stream_); }

   private:
    void copyInTwoRows(std::byte* onGpu, const std::byte* pinned, size_t rowBytes) {
      const Copy2d copy{{.memoryType = kInHostMemory, .host = pinned, .pitch = rowBytes},
                        {.memoryType = kInGpuMemory, .device = onGpu, .pitch = rowBytes},
                        rowBytes,
                        2};
      run("cuMemcpy2DAsync", api_.copy2d, &copy, stream_);
    }

    template <class Call, class... Args>
    void run(const char* name, Call call, Args... arguments) {
      if (engine_.error_) return;
      const RelaxedCapture relaxed(api_.exchangeCaptureMode);
      int code = api_.pushContext(engine_.context_);
      if (code == 0) {
        code = call(arguments...);
        engine_.leave();
      }
      if (code != 0 && code != kNotReady) engine_.error_ = api_.check(name, code).error();
    }

    CudaCopyEngine& engine_;
    const CopyApi& api_;
    void* stream_ = nullptr;
    std::atomic<uint64_t>* latestMark_ = nullptr;  // in pinned memory
    uint64_t lastQueued_ = 0;
    unsigned vainReads_ = 0;
  };

  Result<void> fillContext(size_t pinnedBytes) {
    // It runs no kernel, and these take half of a context's memory.
    api_.setLimit(kLimitOfStack, 0);
    api_.setLimit(kLimitOfHeap, 0);
    constexpr size_t kLine = 128;
    const size_t marks = (pinnedBytes + kLine - 1) / kLine * kLine;
    std::byte* data = nullptr;
    WEFT_TRY(api_.check("cuMemHostAlloc", api_.allocatePinned(&data, marks + 2 * kLine, kMappedForGpu)));
    pinned_ = {data, pinnedBytes};
    WEFT_TRY(inward_.open(data + marks));
    return outward_.open(data + marks + kLine);
  }

  const CopyApi api_;
  void* context_ = nullptr;
  std::span<std::byte> pinned_;
  Queue inward_{*this};
  Queue outward_{*this};
  std::optional<Error> error_;
};

}  // namespace

Result<fabric::CopyEngine*> cudaCopyEngine(const LoadedLibrary& library, int gpu, const std::byte* onGpu,
                                           size_t pinnedBytes) {
  CopyApi api;
  if (!api.bind(library)) return failure(Status::SystemError, "the CUDA driver is older than 12.0");
  // Memory from cudaMalloc belongs to the application's context. NCCL's windows belong to none.
  uint64_t allocation = 0;
  if (api.retainAllocation(&allocation, onGpu) != 0) {
    return failure(Status::InvalidArgument, "its memory is not from ncclMemAlloc or cuMemCreate");
  }
  api.releaseAllocation(allocation);

  static std::mutex mutex;
  static auto* const engines = new std::map<int, std::unique_ptr<CudaCopyEngine>>;
  const std::scoped_lock lock(mutex);
  std::unique_ptr<CudaCopyEngine>& kept = (*engines)[gpu];
  if (!kept) {
    auto engine = std::make_unique<CudaCopyEngine>(api);
    WEFT_TRY(engine->open(gpu, pinnedBytes));
    kept = std::move(engine);
  }
  return kept.get();
}

}  // namespace weft::gpu
