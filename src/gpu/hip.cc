// AMD's GPUs, through HIP and the HSA runtime below it.
#include <array>
#include <cstdint>

#include "base/text.h"
#include "base/try.h"
#include "gpu/vendors.h"

namespace weft::gpu {
namespace {

class Hip final : public Driver {
 public:
  Result<void> open(const LoadedLibrary& library) {
    int (*getVersion)(int* version) = nullptr;
    const bool complete =
        library.bind(getVersion, "hipRuntimeGetVersion") && library.bind(getDevice_, "hipGetDevice") &&
        library.bind(getErrorName_, "hipGetErrorName") && library.bind(takeLastError_, "hipGetLastError") &&
        library.bind(getPointerAttributes_, "hipPointerGetAttributes") && library.bind(allocate_, "hipMalloc") &&
        library.bind(exchangeCaptureMode_, "hipThreadExchangeStreamCaptureMode");
    if (!complete) return failure(Status::SystemError, "HIP is older than 5.2");
    library.bind(export_, "hsa_amd_portable_export_dmabuf");
    library.bind(getPciBusId_, "hipDeviceGetPCIBusId");

    int version = 0;
    if (const int code = getVersion(&version); code != 0) return failed("hipRuntimeGetVersion", code);
    memoryTypeDevice_ = version / kVersionsPerMajor >= 6 ? 2 : 1;  // HIP 6 renumbered them
    int device = 0;
    if (const int code = getDevice_(&device); code != 0) return failed("hipGetDevice", code);
    return {};
  }

  [[nodiscard]] fabric::GpuVendor vendor() const override { return fabric::GpuVendor::Amd; }

  Result<int> locate(const std::byte* data) override {
    PointerAttributes attributes;
    if (getPointerAttributes_(&attributes, data) != 0) {
      takeLastError_();
      return failure(notOnGpu(data, "unknown to HIP"));
    }
    if (attributes.isManaged != 0) return failure(notOnGpu(data, "managed memory, which moves between host and GPU"));
    if (attributes.type != memoryTypeDevice_) return failure(notOnGpu(data, "host memory"));
    return attributes.device;
  }

  [[nodiscard]] bool canFlush() override { return false; }
  Result<void> flushWrites() override { return failure(Status::InternalError, "HIP has no call that flushes"); }

  Result<DmaBuf> exportDmaBuf(const Memory& memory, Mapping /*mapping*/) override {
    if (export_ == nullptr) return failure(Status::SystemError, "this ROCm is too old to export a dma-buf");
    DmaBuf exported;
    const int code = export_(memory.data, memory.bytes, &exported.descriptor, &exported.offset);
    if (code == 0) return exported;
    return fail(Status::SystemError, "hsa_amd_portable_export_dmabuf failed with status {:#x}", code);
  }

  [[nodiscard]] std::string pciAddress() const override {
    if (getPciBusId_ == nullptr) return {};
    std::array<char, 32> text{};
    int device = 0;
    if (getDevice_(&device) == 0 && getPciBusId_(text.data(), text.size() - 1, device) == 0)
      return base::lowercase(text.data());
    takeLastError_();
    return {};
  }

 private:
  static constexpr int kVersionsPerMajor = 10'000'000;
  static constexpr int kCaptureRelaxed = 2;

  struct PointerAttributes {  // hipPointerAttribute_t
    int type = 0;
    int device = 0;
    void* devicePointer = nullptr;
    void* hostPointer = nullptr;
    int isManaged = 0;
    unsigned allocationFlags = 0;
  };

  // In any capture mode but relaxed, allocating would invalidate a HIP graph that some thread is capturing.
  Result<std::byte*> allocate(size_t bytes) override {
    int mode = kCaptureRelaxed;
    void* data = nullptr;
    exchangeCaptureMode_(&mode);
    const int code = allocate_(&data, bytes);
    exchangeCaptureMode_(&mode);
    if (code != 0) return failed("hipMalloc", code);
    return static_cast<std::byte*>(data);
  }

  // Clears HIP's last error, which the application would otherwise mistake for one of its own.
  [[nodiscard]] tl::unexpected<Error> failed(const char* call, int code) const {
    takeLastError_();
    return fail(Status::SystemError, "{} failed: {} ({})", call, getErrorName_(code), code);
  }

  const char* (*getErrorName_)(int code) = nullptr;
  int (*takeLastError_)() = nullptr;
  int (*getDevice_)(int* device) = nullptr;
  int (*getPciBusId_)(char* text, int size, int device) = nullptr;
  int (*getPointerAttributes_)(PointerAttributes* attributes, const void* data) = nullptr;
  int (*allocate_)(void** data, size_t bytes) = nullptr;
  int (*exchangeCaptureMode_)(int* mode) = nullptr;
  int (*export_)(const void* data, size_t bytes, int* descriptor, uint64_t* offset) = nullptr;
  int memoryTypeDevice_ = 0;
};

}  // namespace

Result<std::unique_ptr<Driver>> openHip(const LoadedLibrary& library) {
  auto hip = std::make_unique<Hip>();
  WEFT_TRY(hip->open(library));
  return hip;
}

}  // namespace weft::gpu
