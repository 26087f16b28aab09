#include "base/bundled.h"

#include <dlfcn.h>
#include <link.h>

#include <array>
#include <climits>
#include <cstdlib>

namespace weft::base {

void* openBundled(std::string_view file) {
  constexpr int kFlags = RTLD_NOW | RTLD_LOCAL;
  const std::string name = "libweft-" + std::string(file.substr(std::string_view("lib").size()));
  if (void* handle = dlopen(name.c_str(), kFlags)) return handle;

  // If the plugin was loaded through a symbolic link, its rpath starts from the link's folder.
  Dl_info symbol{};
  void* object = nullptr;
  std::array<char, PATH_MAX> resolved{};
  if (dladdr1(reinterpret_cast<void*>(&openBundled), &symbol, &object, RTLD_DL_LINKMAP) == 0 ||
      realpath(static_cast<const link_map*>(object)->l_name, resolved.data()) == nullptr) {
    return nullptr;
  }
  const std::string plugin = resolved.data();
  return dlopen((plugin.substr(0, plugin.rfind('/')) + "/weft/" + name).c_str(), kFlags);
}

}  // namespace weft::base
