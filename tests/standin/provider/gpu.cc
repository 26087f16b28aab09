#include "standin/provider/gpu.h"

#include <dlfcn.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <string>
#include <vector>

#include "standin/provider/personality.h"
#include "standin/provider/wire.h"

namespace weft::standin {
namespace {

struct GpuLibrary {
  void* handle = nullptr;
  fi_hmem_iface iface = FI_HMEM_SYSTEM;
};

const GpuLibrary& gpuLibrary() {
  static const GpuLibrary kFound = [] {
    const auto loaded = [](const char* name) { return dlopen(name, RTLD_LAZY | RTLD_NOLOAD); };
    if (void* hip = loaded("libamdhip64.so")) return GpuLibrary{hip, FI_HMEM_ROCR};
    for (const char* name : {"libcuda.so", "libcuda.so.1"}) {
      if (void* cuda = loaded(name)) return GpuLibrary{cuda, FI_HMEM_CUDA};
    }
    return GpuLibrary{};
  }();
  return kFound;
}

// HIP has CUDA's calls under other names.
template <class... Arguments>
int tryGpuCall(const char* cudaName, const char* hipName, Arguments... arguments) {
  const char* name = gpuInterface() == FI_HMEM_CUDA ? cudaName : hipName;
  if (name == nullptr) return 0;
  void* function = dlsym(gpuLibrary().handle, name);
  demand(function != nullptr, "GPU calls", name);
  return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
}

template <class... Arguments>
void gpuCall(const char* cudaName, const char* hipName, Arguments... arguments) {
  const int code = tryGpuCall(cudaName, hipName, arguments...);
  if (code != 0) breach("GPU calls", std::string(cudaName) + " failed with " + std::to_string(code));
}

std::mutex spareEnginesMutex;
std::vector<GpuEngine*>& spareEngines = *new std::vector<GpuEngine*>;

}  // namespace

bool machineLacks(std::string_view feature, std::string_view nic) {
  const char* lacking = std::getenv("STANDIN_GPU");
  if (lacking == nullptr) return false;
  const std::string list = std::string(" ") + lacking + " ";
  const auto has = [&](const std::string& word) { return list.find(" " + word + " ") != std::string::npos; };
  return has(std::string(feature)) || has(std::string(nic) + ":" + std::string(feature));
}

fi_hmem_iface gpuInterface() { return gpuLibrary().iface; }

bool isOnGpu(const void* data) {
  if (gpuInterface() == FI_HMEM_SYSTEM) return false;
  if (gpuInterface() == FI_HMEM_ROCR) {
    std::array<const void*, 4> attributes{};  // the second is the device's pointer, and the third the host's
    const int code = tryGpuCall(nullptr, "hipPointerGetAttributes", attributes.data(), data);
    return code == 0 && attributes[1] != nullptr && attributes[2] == nullptr;
  }
  constexpr unsigned kDeviceMemory = 2;
  int memoryType = 2;
  unsigned type = 0;
  void* answer = &type;
  return tryGpuCall("cuPointerGetAttributes", nullptr, 1U, &memoryType, &answer, data) == 0 && type == kDeviceMemory;
}

GpuEngine::GpuEngine() {
  constexpr unsigned kNonBlocking = 1;
  gpuCall("cuCtxGetCurrent", nullptr, &context_);
  gpuCall("cuStreamCreate", "hipStreamCreateWithFlags", &stream_, kNonBlocking);
  gpuCall("cuMemHostAlloc", "hipHostMalloc", &pinned_, kPacketBytes, 0U);
}

GpuEngine::Owned GpuEngine::take() {
  const std::scoped_lock lock(spareEnginesMutex);
  if (spareEngines.empty()) return Owned(new GpuEngine);
  Owned engine(spareEngines.back());
  spareEngines.pop_back();
  return engine;
}

void GpuEngine::Recycler::operator()(GpuEngine* engine) const {
  const std::scoped_lock lock(spareEnginesMutex);
  spareEngines.push_back(engine);
}

void GpuEngine::enter() { gpuCall("cuCtxSetCurrent", nullptr, context_); }

void GpuEngine::fetch(std::byte* to, const std::byte* from, size_t bytes) {
  enter();
  gpuCall("cuMemcpyDtoHAsync_v2", "hipMemcpyDtoHAsync", pinned_, static_cast<const void*>(from), bytes, stream_);
  gpuCall("cuStreamSynchronize", "hipStreamSynchronize", stream_);
  std::memcpy(to, pinned_, bytes);
}

void GpuEngine::land(std::byte* to, const std::byte* from, size_t bytes) {
  enter();
  std::memcpy(pinned_, from, bytes);
  gpuCall("cuMemcpyHtoDAsync_v2", "hipMemcpyHtoDAsync", static_cast<void*>(to), static_cast<const void*>(pinned_),
          bytes, stream_);
  gpuCall("cuStreamSynchronize", "hipStreamSynchronize", stream_);
}

}  // namespace weft::standin
