// The calls of libcuda.so.1 that the plugin and the stand-in provider make, and traps for those that they must not.
//
// $FAKE_CUDA changes the driver's version or the GPU's attributes, as in "version=12040 110=0".
#include "fake_gpu/cuda.h"

#include <array>
#include <bit>
#include <cstdlib>
#include <map>
#include <string>

#include "fake_gpu/card.h"

namespace weft::fake_gpu {
namespace {

constexpr int kInvalidContext = 201;
constexpr int kNotSupported = 801;
constexpr int kNoDevice = 100;

std::array<char, 64> contexts;  // by GPU

int unlessChanged(const std::string& name, int usual) {
  const char* changes = std::getenv("FAKE_CUDA");
  const std::string list = std::string(" ") + (changes != nullptr ? changes : "");
  const size_t found = list.find(" " + name + "=");
  return found != std::string::npos ? std::atoi(&list[found + name.size() + 2]) : usual;
}

}  // namespace

WEFT_FAKE_ENTRY int cuGetErrorName(int code, const char** name) {
  *name = code == kNotSupported ? "CUDA_ERROR_NOT_SUPPORTED" : "CUDA_ERROR_INVALID_VALUE";
  return 0;
}

WEFT_FAKE_ENTRY int cuInit(unsigned /*flags*/) { return gpuCount() > 0 ? 0 : kNoDevice; }

WEFT_FAKE_ENTRY int cuDriverGetVersion(int* version) {
  *version = unlessChanged("version", 12080);
  return 0;
}

WEFT_FAKE_ENTRY int cuDeviceGetCount(int* count) {
  *count = gpuCount();
  return 0;
}

WEFT_FAKE_ENTRY int cuDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return ordinal < gpuCount() ? 0 : kInvalidValue;
}

WEFT_FAKE_ENTRY int cuDeviceGetPCIBusId(char* text, int size, int device) {
  writePciAddress(text, size, device);
  return 0;
}

WEFT_FAKE_ENTRY int cuDevicePrimaryCtxRetain(void** context, int device) {
  *context = &contexts.at(static_cast<size_t>(device));
  return 0;
}

WEFT_FAKE_ENTRY int cuCtxGetDevice(int* device) {
  *device = currentGpu();
  return controls().hasContext && gpuCount() > 0 ? 0 : kInvalidContext;
}

WEFT_FAKE_ENTRY int cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  enum Attribute {
    ComputeMode = 20,
    PciBus = 33,
    CapabilityMajor = 75,
    UsesHostPageTables = 100,
    HasVirtualMemory = 102,
    HasRdmaWithVirtualMemory = 110,
    FlushOptions = 117,
    HasStreamStores = 122,
    DmaBufSupported = 124
  };
  const std::map<int, int> known{{ComputeMode, 0},
                                 {CapabilityMajor, 9},
                                 {HasVirtualMemory, 1},
                                 {HasRdmaWithVirtualMemory, 1},
                                 {HasStreamStores, 1},
                                 {PciBus, controls().pciBus},
                                 {UsesHostPageTables, controls().isCoherent},
                                 {FlushOptions, controls().canFlush},
                                 {DmaBufSupported, controls().exportsDmaBuf}};
  if (!known.contains(attribute)) return kInvalidValue;
  *value = unlessChanged(std::to_string(attribute), known.at(attribute));
  return 0;
}

// An unknown pointer is no error.
// NOLINTNEXTLINE(readability-non-const-parameter): CUDA's signature
WEFT_FAKE_ENTRY int cuPointerGetAttributes(unsigned count, int* attributes, void** values, uint64_t address) {
  enum Attribute { MemoryType = 2, IsManaged = 8, DeviceOrdinal = 9 };
  constexpr int kDeviceMemory = 2;
  const Allocation allocation = allocationAt(std::bit_cast<const std::byte*>(address));
  for (unsigned i = 0; i < count; ++i) {
    int& value = *static_cast<int*>(values[i]);
    if (attributes[i] == MemoryType) {
      value = allocation.address != nullptr ? kDeviceMemory : 0;
    } else if (attributes[i] == IsManaged) {
      value = allocation.managed ? 1 : 0;
    } else if (attributes[i] == DeviceOrdinal) {
      value = allocation.gpu;
    } else {
      return kInvalidValue;
    }
  }
  return 0;
}

WEFT_FAKE_ENTRY int cuThreadExchangeStreamCaptureMode(int* mode) {
  exchangeCaptureMode(mode);
  return 0;
}

// NOLINTNEXTLINE(readability-identifier-naming): CUDA's name
WEFT_FAKE_ENTRY int cuMemAlloc_v2(std::byte** address, size_t bytes) {
  *address = allocateForCaller(bytes);
  return 0;
}

WEFT_FAKE_ENTRY int cuMemGetHandleForAddressRange(void* descriptor, uint64_t address, size_t /*bytes*/, int type,
                                                  uint64_t flags) {
  if (!controls().exportsDmaBuf || type != 1) return kNotSupported;
  if (flags == 1) ++controls().exportsOverPci;
  uint64_t offset = 0;
  *static_cast<int*>(descriptor) = controls().exportDmaBuf(std::bit_cast<const std::byte*>(address), &offset);
  return 0;
}

WEFT_FAKE_ENTRY int cuFlushGPUDirectRDMAWrites(int target, int scope) {
  if (!controls().canFlush) return kNotSupported;
  if (controls().flushNeedsPushedContext && !hasPushedContext()) return kInvalidContext;
  if (target != 0 || (scope != 100 && scope != 200)) return kInvalidValue;
  flushAll();
  return 0;
}

WEFT_FAKE_ENTRY int cuCtxGetCurrent(void** context) { return cuDevicePrimaryCtxRetain(context, currentGpu()); }

WEFT_FAKE_ENTRY int cuCtxSetCurrent(void* context) {
  currentGpu() = context != nullptr ? static_cast<int>(static_cast<char*>(context) - contexts.data()) : 0;
  return 0;
}

// NOLINTBEGIN(readability-identifier-naming): CUDA's names
WEFT_FAKE_WAITING_ENTRY(cuCtxSynchronize)
WEFT_FAKE_WAITING_ENTRY(cuMemFree_v2)
WEFT_FAKE_WAITING_ENTRY(cuMemFreeHost)
WEFT_FAKE_WAITING_ENTRY(cuMemcpy)
WEFT_FAKE_WAITING_ENTRY(cuMemcpyDtoH_v2)
WEFT_FAKE_WAITING_ENTRY(cuMemcpyHtoD_v2)
// NOLINTEND(readability-identifier-naming)

}  // namespace weft::fake_gpu
