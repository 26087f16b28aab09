// A plugin's collectives on floats in host memory, reached as NCCL reaches them: through ncclCollNetPlugin_v8.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "cli/launch/group.h"
#include "cli/net/plugin.h"
#include "nccl/collnet.h"
#include "weft/status.h"

namespace weft::cli {

class CollNet {
 public:
  // Initialises the table of a library whose net plugin has been loaded. Null if it exports none.
  static Result<std::unique_ptr<CollNet>> load(const std::string& path, nccl::Logger logger);

  explicit CollNet(const nccl::CollNetV8& table) : table_(table) {}

  // All ranks of the group call it together. All buffers must lie in `memory`, which must outlive this object.
  Result<void> connect(Group& group, int device, Bytes memory);

  // These three return a request, or null to ask for another try. `share` is this rank's part of `whole`.
  Result<void*> allReduce(std::span<float> input, std::span<float> output);
  Result<void*> allGather(std::span<float> share, std::span<float> whole);
  Result<void*> reduceScatter(std::span<float> whole, std::span<float> share);
  // Whether it is done.
  Result<bool> test(void* request);

 private:
  [[nodiscard]] nccl::Part<uint32_t> partOf(std::span<float> whole) const;

  const nccl::CollNetV8& table_;
  PluginObject comm_;
  PluginObject registration_;
};

}  // namespace weft::cli
