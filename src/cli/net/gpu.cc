#include "cli/net/gpu.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/text.h"
#include "base/try.h"
#include "topo/grouping.h"

namespace weft::cli {
namespace {

// HIP's name without a version exists only where its development package is installed.
constexpr std::array<std::string_view, 5> kGpuLibraries{"libcuda.so.1", "libamdhip64.so", "libamdhip64.so.7",
                                                        "libamdhip64.so.6", "libamdhip64.so.5"};

void* openGpuLibrary(std::string_view name) { return dlopen(std::string(name).c_str(), RTLD_LAZY); }

}  // namespace

size_t nearestGpu(std::span<const std::string> gpus, std::string_view nic, size_t device, const topo::PciTree& tree) {
  const topo::PciDevice* adapter = tree.find(nic);
  const std::vector<std::string> places = adapter != nullptr ? adapter->places() : std::vector<std::string>();
  std::vector<size_t> nearest;
  std::ptrdiff_t mostShared = 0;
  for (size_t index = 0; index < gpus.size(); ++index) {
    const auto gpu = std::ranges::find(tree.gpus, gpus[index], &topo::PciDevice::address);
    const auto holdsGpu = [&](const std::string& place) { return gpu != tree.gpus.end() && gpu->isIn(place); };
    const std::ptrdiff_t shared = std::ranges::count_if(places, holdsGpu);
    if (shared > mostShared) nearest.clear();
    mostShared = std::max(mostShared, shared);
    if (shared == mostShared) nearest.push_back(index);
  }
  return nearest[device % nearest.size()];
}

template <class... Arguments>
Result<void> Gpu::call(Names names, Arguments... arguments) {
  const char* name = isCuda_ ? names.cuda : names.hip;
  if (name == nullptr) return {};
  void* function = dlsym(library_, name);
  if (function == nullptr) return fail(Status::SystemError, "the GPU's library has no {}", name);
  const int code = reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
  if (code != 0) return fail(Status::SystemError, "{} failed with error {}", name, code);
  return {};
}

bool Gpu::libraryIsInstalled() {
  return std::ranges::any_of(kGpuLibraries, [](std::string_view name) { return openGpuLibrary(name) != nullptr; });
}

Result<std::shared_ptr<Gpu>> Gpu::startNearest(std::string_view nic, size_t device) {
  std::string cause;
  for (const std::string_view name : kGpuLibraries) {
    auto gpu = std::make_shared<Gpu>();
    gpu->library_ = openGpuLibrary(name);
    gpu->isCuda_ = name.starts_with("libcuda");
    if (gpu->library_ == nullptr) continue;
    const Result<void> started = gpu->start(nic, device);
    if (started) return gpu;
    cause = base::format(" ({})", started.error().message);
  }
  return failure(Status::SystemError, kNoGpu + cause);
}

Result<void> Gpu::start(std::string_view nic, size_t device) {
  int count = 0;
  WEFT_TRY(call({"cuInit", nullptr}, 0U));
  WEFT_TRY(call({"cuDeviceGetCount", "hipGetDeviceCount"}, &count));
  if (count <= 0) return failure(Status::SystemError, "none is visible");
  std::vector<std::string> addresses(static_cast<size_t>(count));
  for (size_t i = 0; i < addresses.size(); ++i) addresses[i] = WEFT_TRY(pciAddressOf(static_cast<int>(i)));
  const topo::PciTree tree = nic.empty() ? topo::PciTree() : topo::readPciTree();
  const size_t nearest = nearestGpu(addresses, nic, device, tree);
  ordinal_ = static_cast<int>(nearest);
  pciAddress_ = addresses[nearest];

  const int handle = WEFT_TRY(handleOf(ordinal_));
  void* context = nullptr;
  WEFT_TRY(call({"cuDevicePrimaryCtxRetain", nullptr}, &context, handle));
  WEFT_TRY(call({"cuCtxSetCurrent", nullptr}, context));
  WEFT_TRY(call({nullptr, "hipSetDevice"}, ordinal_));
  constexpr unsigned kNonBlocking = 1;
  WEFT_TRY(call({"cuStreamCreate", "hipStreamCreateWithFlags"}, &stream_, kNonBlocking));
  driver_ = WEFT_TRY(gpu::findDriver());
  if (topo::sharesSwitch(driver_->pciAddressIfCoherent(), nic, tree)) mapping_ = gpu::Mapping::OverPci;
  return {};
}

Result<int> Gpu::handleOf(int ordinal) {
  int handle = ordinal;
  WEFT_TRY(call({"cuDeviceGet", nullptr}, &handle, ordinal));
  return handle;
}

// As sysfs writes it. The vendors may use capitals, and eight digits for the domain.
Result<std::string> Gpu::pciAddressOf(int ordinal) {
  const int handle = WEFT_TRY(handleOf(ordinal));
  std::array<char, 32> text{};
  WEFT_TRY(call({"cuDeviceGetPCIBusId", "hipDeviceGetPCIBusId"}, text.data(), int{text.size() - 1}, handle));
  std::string address = base::lowercase(text.data());
  while (address.size() > std::string_view("0000:00:00.0").size() && address.front() == '0') address.erase(0, 1);
  return address;
}

Result<std::span<std::byte>> Gpu::allocate(size_t bytes) {
  // As in NCCL. A dma-buf covers whole pages, and smaller allocations share theirs.
  constexpr size_t kPageBytes = size_t{2} << 20;
  bytes = (bytes + kPageBytes - 1) / kPageBytes * kPageBytes;
  std::byte* data = nullptr;
  WEFT_TRY(call({"cuMemAlloc_v2", "hipMalloc"}, &data, bytes));
  return std::span(data, bytes);
}

Result<DmaBuf> Gpu::exportDmaBuf(std::span<std::byte> memory) {
  return driver_->exportDmaBuf({memory.data(), memory.size(), MemoryKind::Gpu, std::nullopt, ordinal_}, mapping_);
}

Result<void> Gpu::copyIn(std::byte* onGpu, std::span<const std::byte> from) {
  WEFT_TRY(call({"cuMemcpyHtoDAsync_v2", "hipMemcpyHtoDAsync"}, static_cast<void*>(onGpu),
                static_cast<const void*>(from.data()), from.size(), stream_));
  return call({"cuStreamSynchronize", "hipStreamSynchronize"}, stream_);
}

Result<void> Gpu::copyOut(std::span<std::byte> to, const std::byte* onGpu) {
  WEFT_TRY(call({"cuMemcpyDtoHAsync_v2", "hipMemcpyDtoHAsync"}, static_cast<void*>(to.data()),
                static_cast<const void*>(onGpu), to.size(), stream_));
  return call({"cuStreamSynchronize", "hipStreamSynchronize"}, stream_);
}

}  // namespace weft::cli
