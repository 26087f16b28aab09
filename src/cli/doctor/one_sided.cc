#include "cli/doctor/one_sided.h"

#include <dlfcn.h>

#include <optional>
#include <string>

#include "base/text.h"
#include "cli/net/gpu.h"
#include "plugin/one_sided.h"

namespace weft::cli {
namespace {

using Obstacle = std::optional<std::string>;

// What NCCL asks CUDA before it allows either interface. Zero stands for no answer.
struct CudaFacts {
  static CudaFacts read() {
    // As cuda.h numbers them.
    constexpr int kCapabilityMajor = 75;
    constexpr int kHasVirtualMemory = 102;
    constexpr int kHasRdmaWithVirtualMemory = 110;
    void* cuda = dlopen("libcuda.so.1", RTLD_LAZY);
    const auto ask = [&]<class... Arguments>(const char* call, Arguments... arguments) {
      const auto function =
          reinterpret_cast<int (*)(int*, Arguments...)>(cuda != nullptr ? dlsym(cuda, call) : nullptr);
      int answer = 0;
      return function != nullptr && function(&answer, arguments...) == 0 ? answer : 0;
    };
    const auto attribute = [&](int which) { return ask("cuDeviceGetAttribute", which, ask("cuCtxGetDevice")); };
    return {ask("cuDriverGetVersion"), attribute(kCapabilityMajor), attribute(kHasVirtualMemory) != 0,
            attribute(kHasRdmaWithVirtualMemory) != 0};
  }

  int driverVersion = 0;  // as in 12050
  int capability = 0;
  bool hasVirtualMemory = false;
  bool hasRdmaWithVirtualMemory = false;
};

Obstacle firstThatIsZero(const base::Environment& environment, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (base::lookUp(environment, name) == "0") return base::format("{}=0 rules that out", name);
  }
  return std::nullopt;
}

Obstacle whyNoWindows(const base::Environment& environment, const CudaFacts& cuda) {
  if (cuda.capability < 7) return "NCCL needs a GPU of compute capability 7.0";
  if (cuda.driverVersion < 12000 || !cuda.hasVirtualMemory) return "NCCL needs the virtual memory of CUDA 12";
  if (!cuda.hasRdmaWithVirtualMemory) {
    return "the GPU lacks GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, which NCCL needs from 2.29.7 on";
  }
  return firstThatIsZero(environment, {"NCCL_CUMEM_ENABLE", "NCCL_WIN_ENABLE"});
}

Obstacle whyNoHostRma(const base::Environment& environment, const CudaFacts& cuda) {
  if (cuda.driverVersion < 12050) return "NCCL needs a driver for CUDA 12.5";
  return firstThatIsZero(environment, {"NCCL_CROSS_NIC", "NCCL_NUM_RMA_CTX"});
}

}  // namespace

// The advice to set WEFT_ONE_SIDED comes last, so that it is given only where it would help.
void examineOneSided(const base::Environment& environment, const base::Settings& settings, gpu::Driver* driver,
                     DoctorReport& report) {
  Obstacle common = plugin::whyNoOneSided(settings.oneSided.value_or(true), std::nullopt, driver);
  if (!common && driver == nullptr) common = kNoGpu;
  const CudaFacts cuda = common ? CudaFacts() : CudaFacts::read();
  if (!common) common = whyNoWindows(environment, cuda);
  const auto judge = [&](const Obstacle& own) {
    const Obstacle first = common ? common : own ? own : plugin::whyNoOneSided(settings.oneSided, std::nullopt, driver);
    return Capability{!first, first.value_or("")};
  };
  report.gin = judge(firstThatIsZero(environment, {"NCCL_GIN_ENABLE"}));
  report.hostRma = judge(whyNoHostRma(environment, cuda));
}

}  // namespace weft::cli
