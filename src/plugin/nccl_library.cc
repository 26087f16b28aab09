#include "plugin/nccl_library.h"

#include <dlfcn.h>

#include <string_view>

#include "base/log.h"
#include "host/library_alias.h"

namespace weft::plugin {

NcclLibrary NcclLibrary::identify(int netAbi, const void* function) {
  NcclLibrary nccl{netAbi, std::nullopt};
  Dl_info found{};
  void* library = dladdr(function, &found) != 0 ? dlopen(found.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  if (library == nullptr) return nccl;
  nccl.isRccl = std::string_view(found.dli_fname).find("librccl") != std::string_view::npos;
  const auto getVersion = reinterpret_cast<int (*)(int*)>(dlsym(library, "ncclGetVersion"));
  if (int release = 0; getVersion != nullptr && getVersion(&release) == 0) nccl.release = release;
  dlclose(library);
  return nccl;
}

bool hasDefaultTuner() {
  void* library = dlopen("libnccl-tuner.so", RTLD_NOW | RTLD_LOCAL);
  if (library != nullptr) dlclose(library);
  return library != nullptr;
}

void answerToDefaultName(const NcclLibrary& nccl) {
  const std::string name = nccl.isRccl ? "librccl-net.so" : "libnccl-net.so";
  const Result<void> added =
      host::addLibraryAlias(name, reinterpret_cast<const void*>(&answerToDefaultName), "ncclNetPlugin_v11");
  if (added) return;
  base::warn(
      "cannot answer to the name {}: {}. NCCL 2.28 and 2.29 will not find Weft again once all communicators have "
      "ended. Set NCCL_NET_PLUGIN_REF_COUNT=1",
      name, added.error().message);
}

}  // namespace weft::plugin
