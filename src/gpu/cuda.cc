// NVIDIA's GPUs, through the driver API.
#include <array>
#include <chrono>
#include <cstdint>
#include <thread>

#include "base/text.h"
#include "base/try.h"
#include "gpu/cuda_copies.h"
#include "gpu/vendors.h"

namespace weft::gpu {
namespace {

class Cuda final : public Driver {
 public:
  explicit Cuda(const LoadedLibrary& library) : library_(library) {}

  Result<void> open() {
    const LoadedLibrary& library = library_;
    const bool complete = library.bind(getErrorName_, "cuGetErrorName") && library.bind(getDevice_, "cuCtxGetDevice") &&
                          library.bind(getDeviceAttribute_, "cuDeviceGetAttribute") &&
                          library.bind(getPointerAttributes_, "cuPointerGetAttributes") &&
                          library.bind(allocate_, "cuMemAlloc_v2") &&
                          library.bind(exchangeCaptureMode_, "cuThreadExchangeStreamCaptureMode");
    if (!complete) return failure(Status::SystemError, "the CUDA driver is older than 10.1");
    library.bind(flush_, "cuFlushGPUDirectRDMAWrites");      // from 11.3
    library.bind(export_, "cuMemGetHandleForAddressRange");  // from 11.7
    if (int device = 0; getDevice_(&device) != 0) {
      return failure(Status::SystemError, "the thread that started the plugin has no CUDA context");
    }
    return {};
  }

  [[nodiscard]] fabric::GpuVendor vendor() const override { return fabric::GpuVendor::Nvidia; }

  Result<int> locate(const std::byte* data) override {
    std::array attributes{kPointerMemoryType, kPointerIsManaged, kPointerDeviceOrdinal};
    unsigned type = 0;
    unsigned managed = 0;
    int ordinal = 0;
    std::array<void*, 3> values{&type, &managed, &ordinal};
    const int code = getPointerAttributes_(attributes.size(), attributes.data(), values.data(), addressOf(data));
    if (code != 0) return failed("cuPointerGetAttributes", code);
    if (managed != 0) return failure(notOnGpu(data, "managed memory, which moves between host and GPU"));
    if (type != kMemoryTypeDevice) return failure(notOnGpu(data, type == 0 ? "unknown to CUDA" : "host memory"));
    return ordinal;
  }

  [[nodiscard]] bool canFlush() override {
    return flush_ != nullptr && (attribute(kFlushOptions) & kHostCanFlush) != 0;
  }

  Result<void> flushWrites() override {
    const int code = flush_(kFlushCurrentContext, kFlushToOwner);
    return code == 0 ? Result<void>() : failed("cuFlushGPUDirectRDMAWrites", code);
  }

  Result<DmaBuf> exportDmaBuf(const Memory& memory, Mapping mapping) override {
    if (export_ == nullptr || attribute(kDmaBufSupported) == 0) {
      return failure(Status::SystemError,
                     "the GPU exports no dma-buf, which needs CUDA 11.7 and NVIDIA's open kernel modules");
    }
    DmaBuf exported;
    const auto exportWith = [&](uint64_t flags) {
      return export_(&exported.descriptor, addressOf(memory.data), memory.bytes, kHandleIsDmaBuf, flags);
    };
    // A driver before 12.8 refuses the flag, and an NCCL that is as old does not pass it.
    if (mapping == Mapping::OverPci && exportWith(kMapOverPci) == 0) return exported;
    if (const int code = exportWith(0); code != 0) return failed("cuMemGetHandleForAddressRange", code);
    return exported;
  }

  [[nodiscard]] std::string pciAddressIfCoherent() const override {
    return attribute(kUsesHostPageTables) != 0 ? pciAddress() : "";
  }

  [[nodiscard]] std::string pciAddress() const override {
    return base::format("{:04x}:{:02x}:{:02x}.0", attribute(kPciDomain), attribute(kPciBus), attribute(kPciDevice));
  }

  Result<void> checkCopyEngine() override {
    if (attribute(kComputeMode) == kExclusiveProcess) {
      return failure(Status::InvalidUsage,
                     "they need a second CUDA context, which this GPU's compute mode forbids. Change it with "
                     "nvidia-smi -c DEFAULT");
    }
    if (attribute(kHasStreamStores) == 0) {
      return failure(Status::InvalidUsage, "they need stream memory operations, and so a driver for CUDA 12 or later");
    }
    return {};
  }

  Result<fabric::CopyEngine*> copyEngineFor(const std::byte* onGpu, size_t pinnedBytes) override {
    const int gpu = WEFT_TRY(locate(onGpu));
    return cudaCopyEngine(library_, gpu, onGpu, pinnedBytes);
  }

  void awaitDefaultStream(std::chrono::nanoseconds timeout) override {
    int (*create)(void** event, unsigned flags) = nullptr;
    int (*record)(void* event, void* stream) = nullptr;
    int (*query)(void* event) = nullptr;
    int (*destroy)(void* event) = nullptr;
    const bool complete = library_.bind(create, "cuEventCreate") && library_.bind(record, "cuEventRecord") &&
                          library_.bind(query, "cuEventQuery") && library_.bind(destroy, "cuEventDestroy_v2");
    const RelaxedCapture relaxed(exchangeCaptureMode_);
    void* event = nullptr;
    if (!complete || create(&event, kEventWithoutTiming) != 0) return;
    record(event, nullptr);
    const auto began = std::chrono::steady_clock::now();
    while (query(event) == kEventNotReady &&
           (timeout.count() == 0 || std::chrono::steady_clock::now() - began < timeout)) {
      std::this_thread::yield();
    }
    destroy(event);
  }

 private:
  // As cuda.h numbers them.
  static constexpr int kPointerMemoryType = 2;
  static constexpr int kPointerIsManaged = 8;
  static constexpr int kPointerDeviceOrdinal = 9;
  static constexpr unsigned kMemoryTypeDevice = 2;
  static constexpr int kPciBus = 33;
  static constexpr int kPciDevice = 34;
  static constexpr int kPciDomain = 50;
  static constexpr int kUsesHostPageTables = 100;
  static constexpr int kFlushOptions = 117;
  static constexpr int kHostCanFlush = 1;
  static constexpr int kDmaBufSupported = 124;
  static constexpr int kFlushCurrentContext = 0;
  static constexpr int kFlushToOwner = 100;
  static constexpr int kHandleIsDmaBuf = 1;
  static constexpr uint64_t kMapOverPci = 1;
  static constexpr int kComputeMode = 20;
  static constexpr int kExclusiveProcess = 3;
  static constexpr int kHasStreamStores = 122;
  static constexpr unsigned kEventWithoutTiming = 2;
  static constexpr int kEventNotReady = 600;

  static uint64_t addressOf(const std::byte* data) { return reinterpret_cast<uintptr_t>(data); }

  Result<std::byte*> allocate(size_t bytes) override {
    const RelaxedCapture relaxed(exchangeCaptureMode_);
    std::byte* data = nullptr;
    const int code = allocate_(&data, bytes);
    if (code != 0) return failed("cuMemAlloc", code);
    return data;
  }

  // An attribute of the current GPU; zero if the driver does not know it.
  [[nodiscard]] int attribute(int which) const {
    int device = 0;
    int value = 0;
    return getDevice_(&device) == 0 && getDeviceAttribute_(&value, which, device) == 0 ? value : 0;
  }

  [[nodiscard]] tl::unexpected<Error> failed(const char* call, int code) const {
    return cudaFailure(getErrorName_, call, code);
  }

  LoadedLibrary library_;
  int (*getErrorName_)(int code, const char** name) = nullptr;
  int (*getDevice_)(int* device) = nullptr;
  int (*getDeviceAttribute_)(int* value, int attribute, int device) = nullptr;
  int (*getPointerAttributes_)(unsigned count, int* attributes, void** values, uint64_t address) = nullptr;
  int (*allocate_)(std::byte** data, size_t bytes) = nullptr;
  int (*exchangeCaptureMode_)(int* mode) = nullptr;
  int (*flush_)(int target, int scope) = nullptr;
  int (*export_)(void* handle, uint64_t address, size_t bytes, int type, uint64_t flags) = nullptr;
};

}  // namespace

tl::unexpected<Error> cudaFailure(int (*getErrorName)(int code, const char** name), const char* call, int code) {
  const char* name = nullptr;
  getErrorName(code, &name);
  return fail(Status::SystemError, "{} failed: {} ({})", call, name != nullptr ? name : "error", code);
}

Result<std::unique_ptr<Driver>> openCuda(const LoadedLibrary& library) {
  auto cuda = std::make_unique<Cuda>(library);
  WEFT_TRY(cuda->open());
  return cuda;
}

void startCuda(const LoadedLibrary& library) {
  int (*init)(unsigned flags) = nullptr;
  int (*retain)(void** context, int device) = nullptr;
  int (*enter)(void* context) = nullptr;
  const bool complete = library.bind(init, "cuInit") && library.bind(retain, "cuDevicePrimaryCtxRetain") &&
                        library.bind(enter, "cuCtxSetCurrent");
  if (void* context = nullptr; complete && init(0) == 0 && retain(&context, 0) == 0) enter(context);
}

}  // namespace weft::gpu
