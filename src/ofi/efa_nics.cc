#include "ofi/efa_nics.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <span>

namespace weft::ofi {
namespace {

// The start of rdma-core's efadv_device_attr, whose header the build need not have.
struct EfaDeviceAttributes {
  static constexpr uint32_t kRdmaRead = 1 << 0;

  std::array<uint64_t, 3> limits;
  uint32_t capabilities;
  uint32_t maxRdmaBytes;
};

// Looks where libfabric's own calls will: among the process's global symbols, and then in libefa and its libibverbs.
template <class Function>
Function* findInLibefa(void* libefa, const char* name) {
  void* global = dlsym(RTLD_DEFAULT, name);
  return reinterpret_cast<Function*>(global != nullptr ? global : dlsym(libefa, name));
}

}  // namespace

bool anyEfaNicLacksRdma() {
  // It stays loaded, since it registers itself with libibverbs.
  void* libefa = dlopen("libefa.so.1", RTLD_NOW | RTLD_LOCAL);
  if (libefa == nullptr) return false;
  auto* const listDevices = findInLibefa<void**(int*)>(libefa, "ibv_get_device_list");
  auto* const freeList = findInLibefa<void(void**)>(libefa, "ibv_free_device_list");
  auto* const openDevice = findInLibefa<void*(void*)>(libefa, "ibv_open_device");
  auto* const closeDevice = findInLibefa<int(void*)>(libefa, "ibv_close_device");
  auto* const queryDevice = findInLibefa<int(void*, EfaDeviceAttributes*, uint32_t)>(libefa, "efadv_query_device");
  if (queryDevice == nullptr) return false;  // the others are older

  int count = 0;
  const std::unique_ptr<void*, void (*)(void**)> devices(listDevices(&count), freeList);
  return std::ranges::any_of(std::span(devices.get(), devices ? static_cast<size_t>(count) : 0), [&](void* device) {
    const std::unique_ptr<void, int (*)(void*)> context(openDevice(device), closeDevice);
    EfaDeviceAttributes attributes{};
    // The query fails for a NIC of another kind.
    return context && queryDevice(context.get(), &attributes, sizeof attributes) == 0 &&
           (attributes.capabilities & EfaDeviceAttributes::kRdmaRead) == 0;
  });
}

}  // namespace weft::ofi
