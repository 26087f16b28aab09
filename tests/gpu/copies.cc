#include "gpu/copies.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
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

// A series of runs in one folder copies each file once.
std::string copyForNode(const std::string& from, const Job& job, size_t node) {
  std::string to = base::format("{}/{:x}-{}.so", job.folder, std::hash<std::string>()(from), node);
  std::error_code error;
  std::filesystem::copy_file(from, to, std::filesystem::copy_options::skip_existing, error);
  if (error) die("cannot copy {} to {}: {}", from, to, error.message());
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
  const auto nodes = static_cast<size_t>((job.ranks + job.ranksPerNode - 1) / job.ranksPerNode);
  copies = {new Copy[nodes], nodes};
  std::vector<std::string> paths;
  for (Copy& copy : copies) {
    const size_t node = paths.size();
    copy.libnccl = copyForNode(job.libnccl, job, node);
    copy.hostId = base::format("host{}", node);
    if (pluginIsPath) copy.plugin = copyForNode(plugin, job, node);
    paths.push_back(copy.libnccl);
  }
  return paths;
}

void enterNamespaceIfAny(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return;
  if (setns(descriptor, CLONE_NEWNET) != 0) die("cannot enter {}: {}", path, base::explainErrno(errno));
  close(descriptor);
}

}  // namespace

void runRanksAsThreads(const Job& job, const std::function<void(const std::string& libnccl, int rank)>& run) {
  setenv("CUDA_MODULE_LOADING", "EAGER", 1);  // a lazy load would wait for another rank's running kernel
  const std::vector<std::string> libraries = copyLibraries(job);
  std::vector<std::thread> threads;
  threads.reserve(static_cast<size_t>(job.ranks));
  for (int rank = 0; rank < job.ranks; ++rank) {
    threads.emplace_back([&, rank] {
      const auto node = static_cast<size_t>(rank / job.ranksPerNode);
      enterNamespaceIfAny(base::format("{}/network-{}", job.folder, node));
      run(libraries[node], rank);
    });
  }
  for (std::thread& thread : threads) thread.join();
}

}  // namespace weft::gpu

// Takes the place of the C library's for the whole process.
extern "C" __attribute__((visibility("default"))) char* getenv(const char* name) noexcept {
  char* value = weft::gpu::valueForCaller(name, __builtin_return_address(0));
  return value != nullptr ? value : weft::gpu::valueInEnvironment(name);
}
