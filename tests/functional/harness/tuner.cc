#include "functional/harness/tuner.h"

#include <dlfcn.h>

#include <array>

#include "functional/harness/calling.h"
#include "nccl/tuner.h"

namespace weft::functional {

std::string protocolsLeftByTuner(int netAbi, size_t nodes) {
  constexpr size_t kRanks = 16;
  constexpr size_t kBytes = size_t{2} << 20;           // too many for advice on channels
  std::array<float, 6> costs{-1, -1, -1, 10, 20, 30};  // no tree; a ring with LL, LL128 and Simple
  void* context = nullptr;
  int channels = 0;
  void* library = openPlugin();
  if (netAbi >= kFirstAbiWithFinalize) {
    const auto& tuner = *static_cast<const nccl::TunerV5*>(dlsym(library, "ncclTunerPlugin_v5"));
    CHECK_OK(tuner.init(&context, /*commId=*/1, kRanks, nodes, pluginLogger(), nullptr, nullptr));
    CHECK_OK(tuner.getCollInfo(context, nccl::kAllGather, kBytes, 1, costs.data(), 2, 3, 0, &channels));
    CHECK_OK(tuner.finalize(context));
  } else {
    const auto& tuner = *static_cast<const nccl::TunerV3*>(dlsym(library, "ncclTunerPlugin_v3"));
    CHECK_OK(tuner.init(kRanks, nodes, pluginLogger(), &context));
    CHECK_OK(tuner.getCollInfo(context, nccl::kAllGather, kBytes, 1, costs.data(), 2, 3, &channels));
    CHECK_OK(tuner.destroy(context));
  }
  dlclose(library);
  CHECK_EQ(channels, 0);
  return text(costs[3] < 0 ? "" : "LL,", costs[4] < 0 ? "" : "LL128,", costs[5] < 0 ? "" : "Simple");
}

}  // namespace weft::functional
