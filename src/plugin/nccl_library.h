// What the plugin can find out about the NCCL that has loaded it.
#pragma once

#include <optional>

namespace weft::plugin {

struct NcclLibrary {
  int netAbi = 0;              // the version of the ncclNet table that NCCL called
  std::optional<int> release;  // as in 22809; null if NCCL is linked statically, or the caller is not NCCL
  bool isRccl = false;

  // `function` is any of NCCL's own, such as its logger.
  static NcclLibrary identify(int netAbi, const void* function);

  // Whether this NCCL uses Weft's tuner for every communicator, if it finds no other tuner. NCCL 2.26 does not: it
  // drops the tuner when its last communicator ends. Only the release tells it from 2.27, as both use net ABI 10.
  [[nodiscard]] bool takesOurTuner() const { return netAbi == 10 ? release >= 22700 : netAbi > 8 || release >= 22200; }
  // Whether this NCCL calls init even for a communicator that names another network.
  [[nodiscard]] bool initsUnchosenPlugins() const { return release && *release < 22807; }
  // A tuner rules a choice out with a cost of -1. NCCL 2.31 and 2.32 misread that as the lowest cost.
  [[nodiscard]] bool prefersNegativeCosts() const { return release ? *release >= 23100 : netAbi >= 12; }
  // Whether this NCCL (2.28, 2.29) forgets NCCL_NET_PLUGIN once its last communicator has ended.
  [[nodiscard]] bool forgetsPlugins() const { return netAbi == 11; }
};

// Whether libnccl-tuner.so can be loaded.
bool hasDefaultTuner();

// Makes the plugin loadable as libnccl-net.so, the default that NCCL falls back to. Warns if that fails.
void answerToDefaultName(const NcclLibrary& nccl);

}  // namespace weft::plugin
