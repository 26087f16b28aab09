// What the plugin can find out about the NCCL that has loaded it.
#pragma once

#include <optional>

namespace weft::plugin {

struct NcclLibrary {
  int netAbi = 0;              // the version of the table that it called
  std::optional<int> release;  // as in 22809; null if NCCL is linked statically, or the caller is not NCCL
  bool isRccl = false;

  // `function` is any of NCCL's own, such as its logger.
  static NcclLibrary identify(int netAbi, const void* function);

  // Whether it takes one of the tuners that we export for every communicator, unless it finds another.
  // 2.26 loses the tuner for good when its last communicator ends. It shares version 10 of the net with 2.27.
  [[nodiscard]] bool takesOurTuner() const { return netAbi == 10 ? release >= 22700 : netAbi > 8 || release >= 22200; }
  // Whether it calls init even for a communicator that names another network.
  [[nodiscard]] bool initsUnchosenPlugins() const { return release && *release < 22807; }
  // Whether it misreads the cost of -1, by which a tuner rules a choice out, as the lowest of all. 2.31 and 2.32 do.
  [[nodiscard]] bool prefersNegativeCosts() const { return release ? *release >= 23100 : netAbi >= 12; }
  // Whether it forgets the plugin's name once the last communicator has ended.
  [[nodiscard]] bool forgetsPlugins() const { return netAbi == 11; }
};

// Whether libnccl-tuner.so can be loaded.
bool hasDefaultTuner();

// Makes the plugin answer to the name that an NCCL which has forgotten it looks for. Warns if that fails.
void answerToDefaultName(const NcclLibrary& nccl);

}  // namespace weft::plugin
