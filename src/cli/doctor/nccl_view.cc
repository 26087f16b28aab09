#include "cli/doctor/nccl_view.h"

#include <dlfcn.h>
#include <link.h>

#include <filesystem>

#include "base/try.h"
#include "cli/environment.h"
#include "cli/net/plugin_path.h"
#include "plugin/network_name.h"

namespace weft::cli {
namespace {

// The files that recent releases of NCCL try for this value of NCCL_NET_PLUGIN, in order.
std::vector<std::string> filesToTry(std::string_view setting) {
  if (setting.empty()) return {"libnccl-net.so"};
  std::vector<std::string> files;
  for (const std::string_view entry : base::split(setting, ',')) {
    files.emplace_back(entry);
    const bool namesFile =
        entry.find('/') != std::string_view::npos || (entry.starts_with("lib") && entry.ends_with(".so"));
    if (!namesFile) files.push_back(base::format("libnccl-net-{}.so", entry));
  }
  return files;
}

bool exportsNetTable(void* library) {
  for (int version = 4; version <= 12; ++version) {
    if (dlsym(library, base::format("ncclNetPlugin_v{}", version).c_str()) != nullptr) return true;
  }
  return false;
}

struct Loaded {
  std::string path;
  bool isWeft = false;
};

// Weft is recognised by its soname, which every copy has under any file name.
Result<Loaded> loadAsNcclWould(std::string_view setting) {
  if (base::lowercase(setting) == "none") return fail(Status::InvalidUsage, "NCCL_NET_PLUGIN=none turns plugins off");
  std::string cause = "it names no file";
  for (const std::string& file : filesToTry(setting)) {
    void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
    link_map* map = nullptr;
    if (library == nullptr || dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&map)) != 0) {
      cause = dlerror();
    } else if (!exportsNetTable(library)) {
      cause = base::format("{} is no NCCL net plugin", map->l_name);
    } else {
      return Loaded{map->l_name, dlopen(kOwnPlugin, RTLD_NOW | RTLD_NOLOAD) == library};
    }
  }
  if (setting.empty()) return fail(Status::InvalidUsage, "NCCL_NET_PLUGIN is not set");
  return fail(Status::InvalidUsage, "NCCL_NET_PLUGIN={} loads nothing: {}", setting, cause);
}

std::string commandThatFinds(const std::string& pluginPath) {
  if (pluginPath.empty()) return "install Weft, and export NCCL_NET_PLUGIN=weft";
  return base::format("export NCCL_NET_PLUGIN=weft LD_LIBRARY_PATH={}${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}",
                      std::filesystem::path(pluginPath).parent_path().string());
}

void examineOwnPlugin(const Result<std::string>& own, DoctorReport& report) {
  if (own && dlopen(own->c_str(), RTLD_NOW | RTLD_LOCAL) != nullptr) return;
  if (!own && report.foundByNccl.works) return;
  report.problems.push_back({true, own ? base::format("the plugin does not load: {}", dlerror()) : own.error().message,
                             "install Weft again, with the libraries that it needs"});
}

}  // namespace

void examineLoading(const base::Environment& environment, DoctorReport& report) {
  const Result<std::string> own = findOwnPlugin();
  report.pluginPath = own.value_or("");
  const Result<Loaded> loaded = loadAsNcclWould(base::lookUp(environment, "NCCL_NET_PLUGIN"));
  const std::string_view network = base::lookUp(environment, "NCCL_NET");
  const auto refuse = [&](const std::string& reason, std::string fix) {
    if (report.foundByNccl.reason.empty()) report.foundByNccl.reason = reason;
    report.warn("NCCL would not use Weft, since " + reason, std::move(fix));
  };

  if (loaded) report.ncclLoads = loaded->path;
  if (!loaded || !loaded->isWeft) {
    refuse(loaded ? "it would load another plugin, " + loaded->path : loaded.error().message,
           commandThatFinds(report.pluginPath));
  } else if (own && !isOwnPlugin(loaded->path)) {
    report.warn(base::format("NCCL would load another copy of Weft, {}, which may behave differently", loaded->path),
                commandThatFinds(*own));
  }
  if (plugin::asksForAnotherNetwork(network)) {
    refuse(base::format("NCCL_NET={} asks for another network", base::printable(network)), "export NCCL_NET=weft");
  }
  report.foundByNccl.works = report.foundByNccl.reason.empty();
  examineOwnPlugin(own, report);
}

}  // namespace weft::cli
