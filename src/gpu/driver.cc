#include "gpu/driver.h"

#include <dlfcn.h>
#include <link.h>

#include <array>
#include <climits>
#include <cstdint>

#include "base/text.h"
#include "base/try.h"
#include "gpu/vendors.h"

namespace weft::gpu {

std::optional<LoadedLibrary> LoadedLibrary::find(std::string_view prefix) {
  // The callback runs under the loader's lock, where it may neither throw nor open a library.
  struct Search {
    std::string_view prefix;
    std::array<char, PATH_MAX> path{};
  } search{prefix};
  const auto inspect = [](dl_phdr_info* library, size_t /*size*/, void* context) {
    Search& sought = *static_cast<Search*>(context);
    const std::string_view path = library->dlpi_name != nullptr ? library->dlpi_name : "";
    if (!path.substr(path.rfind('/') + 1).starts_with(sought.prefix)) return 0;
    path.copy(sought.path.data(), sought.path.size() - 1);
    return 1;
  };
  if (dl_iterate_phdr(inspect, &search) == 0) return std::nullopt;
  void* handle = dlopen(search.path.data(), RTLD_LAZY | RTLD_NOLOAD);
  return handle != nullptr ? std::optional(LoadedLibrary(handle)) : std::nullopt;
}

Result<Memory> Driver::sample() {
  // Anything smaller would share its pages with the application's memory.
  constexpr size_t kSampleBytes = size_t{2} << 20;
  static std::byte* kept = nullptr;
  // cudaDeviceReset frees it.
  if (kept == nullptr || !locate(kept)) kept = WEFT_TRY(allocate(kSampleBytes));
  const int gpu = WEFT_TRY(locate(kept));
  return Memory{kept, kSampleBytes, MemoryKind::Gpu, std::nullopt, gpu};
}

Error Driver::notOnGpu(const std::byte* data, const char* what) {
  return {Status::InvalidArgument,
          base::format("cannot register {:#x} as GPU memory: it is {}", reinterpret_cast<uintptr_t>(data), what)};
}

Result<std::unique_ptr<Driver>> findDriver() {
  const std::optional<LoadedLibrary> cuda = LoadedLibrary::find("libcuda.so");
  const std::optional<LoadedLibrary> hip = LoadedLibrary::find("libamdhip64");
  if (!cuda && !hip) return failure(Status::SystemError, "this process uses neither CUDA nor HIP");
  // libfabric and MPI load libcuda wherever it is installed, so it counts only if it has been put to use.
  if (cuda) {
    Result<std::unique_ptr<Driver>> driver = openCuda(*cuda);
    if (driver || !hip) return driver;
  }
  return openHip(*hip);
}

bool startFirstGpu() {
  if (dlopen("libcuda.so.1", RTLD_LAZY) != nullptr) {
    if (const std::optional<LoadedLibrary> cuda = LoadedLibrary::find("libcuda.so")) startCuda(*cuda);
    if (findDriver()) return true;
  }
  return dlopen("libamdhip64.so", RTLD_LAZY) != nullptr && findDriver();
}

}  // namespace weft::gpu
