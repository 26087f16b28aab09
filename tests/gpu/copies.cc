#include "gpu/copies.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <span>
#include <string_view>
#include <thread>
#include <vector>

#include "gpu/die.h"

namespace weft::gpu {
namespace {

struct Copy {
  std::string libnccl;
  std::string hostId;
  std::string plugin;
};

// Never freed, as getenv is called before constructors and after destructors.
constinit std::span<Copy> copies;

std::string copyFile(const std::string& from, const std::string& to) {
  std::error_code error;
  if (!std::filesystem::copy_file(from, to, error)) die("cannot copy {} to {}: {}", from, to, error.message());
  return to;
}

char* valueForCaller(std::string_view name, const void* caller) {
  const bool hostId = name == "NCCL_HOSTID";
  Dl_info library{};
  if ((!hostId && name != "NCCL_NET_PLUGIN") || dladdr(caller, &library) == 0) return nullptr;
  for (Copy& copy : copies) {
    std::string& value = hostId ? copy.hostId : copy.plugin;
    if (copy.libnccl == library.dli_fname && !value.empty()) return value.data();
  }
  return nullptr;
}

char* valueInEnvironment(std::string_view name) {
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    if (std::string_view(*entry).starts_with(name) && (*entry)[name.size()] == '=') return *entry + name.size() + 1;
  }
  return nullptr;
}

std::vector<std::string> copyLibraries(const Job& job) {
  const char* plugin = valueInEnvironment("NCCL_NET_PLUGIN");
  const bool pluginIsPath = plugin != nullptr && std::string_view(plugin).find('/') != std::string_view::npos;
  const auto ranks = static_cast<size_t>(job.ranks);
  copies = {new Copy[ranks], ranks};
  std::vector<std::string> paths;
  for (Copy& copy : copies) {
    const size_t rank = paths.size();
    copy.libnccl = copyFile(job.libnccl, base::format("{}/libnccl-{}.so", job.folder, rank));
    copy.hostId = base::format("host{}", rank);
    if (pluginIsPath) copy.plugin = copyFile(plugin, base::format("{}/plugin-{}.so", job.folder, rank));
    paths.push_back(copy.libnccl);
  }
  return paths;
}

}  // namespace

void runRanksAsThreads(const Job& job, const std::function<void(const std::string& libnccl, int rank)>& run) {
  setenv("CUDA_MODULE_LOADING", "EAGER", 1);  // a lazy load would wait for another rank's running kernel
  const std::vector<std::string> libraries = copyLibraries(job);
  std::vector<std::thread> threads;
  threads.reserve(libraries.size());
  for (const std::string& libnccl : libraries) threads.emplace_back(run, libnccl, static_cast<int>(threads.size()));
  for (std::thread& thread : threads) thread.join();
}

}  // namespace weft::gpu

// Takes the place of the C library's for the whole process.
extern "C" __attribute__((visibility("default"))) char* getenv(const char* name) noexcept {
  char* value = weft::gpu::valueForCaller(name, __builtin_return_address(0));
  return value != nullptr ? value : weft::gpu::valueInEnvironment(name);
}
