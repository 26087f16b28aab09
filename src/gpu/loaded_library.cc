#include "gpu/loaded_library.h"

#include <dlfcn.h>
#include <link.h>

#include <array>
#include <climits>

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

void* LoadedLibrary::symbol(const char* name) const { return dlsym(handle_, name); }

}  // namespace weft::gpu
