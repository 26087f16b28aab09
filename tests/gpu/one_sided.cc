#include <dlfcn.h>

#include "gpu/copies.h"
#include "gpu/die.h"
#include "gpu/modes.h"

namespace weft::gpu {

void runOneSided(const Job& job, std::optional<int> onlyRank, const std::string& cases, const std::string& name) {
  void* library = dlopen(cases.c_str(), RTLD_NOW);
  void* symbol = library != nullptr ? dlsym(library, "runOneSidedCase") : nullptr;
  if (symbol == nullptr) die("cannot load {}: {}", cases, dlerror());
  const auto runCase = [&](const std::string& libnccl, int rank) {
    reinterpret_cast<void (*)(const char*, const char*, int, int, const char*)>(symbol)(
        libnccl.c_str(), job.folder.c_str(), rank, job.ranks, name.c_str());
  };
  onlyRank ? runCase(job.libnccl, *onlyRank) : runRanksAsThreads(job, runCase);
}

}  // namespace weft::gpu
