// The calls of libamdhip64.so that the plugin and the stand-in provider make, and traps for those that they must not.
#include <cstdlib>
#include <utility>

#include "fake_gpu/card.h"

namespace weft::fake_gpu {
namespace {

struct HipPointerAttributes {
  int type;
  int device;
  const void* devicePointer;
  void* hostPointer;
  int isManaged;
  unsigned allocationFlags;
};

thread_local int lastHipError = 0;

}  // namespace

WEFT_FAKE_ENTRY const char* hipGetErrorName(int /*code*/) { return "hipErrorNoDevice"; }
WEFT_FAKE_ENTRY int hipGetLastError() { return std::exchange(lastHipError, 0); }

WEFT_FAKE_ENTRY int hipRuntimeGetVersion(int* version) {
  *version = controls().hipMajorVersion * 10'000'000 + 200'000;
  return 0;
}

WEFT_FAKE_ENTRY int hipGetDevice(int* device) {
  constexpr int kNoDevice = 100;
  *device = currentGpu();
  return controls().hasContext && gpuCount() > 0 ? 0 : lastHipError = kNoDevice;
}

WEFT_FAKE_ENTRY int hipSetDevice(int device) {
  currentGpu() = device;
  return 0;
}

WEFT_FAKE_ENTRY int hipGetDeviceCount(int* count) {
  *count = gpuCount();
  return 0;
}

WEFT_FAKE_ENTRY int hipDeviceGetPCIBusId(char* text, int size, int device) {
  writePciAddress(text, size, device);
  return 0;
}

// An unknown pointer is an error before HIP 6, and of type zero from then on.
WEFT_FAKE_ENTRY int hipPointerGetAttributes(HipPointerAttributes* attributes, const void* address) {
  const Allocation allocation = allocationAt(address);
  const bool old = controls().hipMajorVersion < 6;
  *attributes = {};
  if (allocation.address == nullptr) return old ? lastHipError = 1 : 0;
  *attributes = {old ? 1 : 2, allocation.gpu, address, nullptr, allocation.managed ? 1 : 0, 0};
  return 0;
}

WEFT_FAKE_ENTRY int hipThreadExchangeStreamCaptureMode(int* mode) {
  exchangeCaptureMode(mode);
  return 0;
}

WEFT_FAKE_ENTRY int hipMalloc(void** address, size_t bytes) {
  *address = allocateForCaller(bytes);
  return 0;
}

// NOLINTNEXTLINE(readability-identifier-naming): HSA's name
WEFT_FAKE_ENTRY int hsa_amd_portable_export_dmabuf(const std::byte* address, size_t /*bytes*/, int* descriptor,
                                                   uint64_t* offset) {
  constexpr int kHsaError = 0x1000;
  if (!controls().exportsDmaBuf) return kHsaError;
  *descriptor = controls().exportDmaBuf(address, offset);
  return 0;
}

WEFT_FAKE_ENTRY int hipStreamCreateWithFlags(void** stream, unsigned flags) {
  if (flags != 1) die("a blocking stream would wait for running kernels");
  *stream = makeStream();
  return 0;
}

WEFT_FAKE_ENTRY int hipStreamSynchronize(void* /*stream*/) { return 0; }

WEFT_FAKE_ENTRY int hipHostMalloc(void** data, size_t bytes, unsigned /*flags*/) {
  *data = std::malloc(bytes);
  return 0;
}

WEFT_FAKE_ENTRY int hipMemcpyHtoDAsync(void* address, const void* from, size_t bytes, void* stream) {
  copyIn(address, from, bytes, stream);
  return 0;
}

WEFT_FAKE_ENTRY int hipMemcpyDtoHAsync(void* to, const void* address, size_t bytes, void* stream) {
  copyOut(to, address, bytes, stream);
  return 0;
}

WEFT_FAKE_WAITING_ENTRY(hipDeviceSynchronize)
WEFT_FAKE_WAITING_ENTRY(hipFree)
WEFT_FAKE_WAITING_ENTRY(hipHostFree)
WEFT_FAKE_WAITING_ENTRY(hipMemcpy)

}  // namespace weft::fake_gpu
