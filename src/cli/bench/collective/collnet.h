// The collectives as calls of a plugin's CollNet, reached as NCCL reaches it: through ncclCollNetPlugin_v8.
#pragma once

#include <deque>
#include <memory>
#include <string>

#include "cli/bench/collective/workload.h"
#include "cli/net/connection.h"
#include "nccl/collnet.h"

namespace weft::cli {

class CollNet final : public Algorithm {
 public:
  // Initialises the table of a library whose net plugin has been loaded. Null if it exports none.
  static Result<std::unique_ptr<CollNet>> load(const std::string& path, nccl::Logger logger);

  explicit CollNet(const nccl::CollNetV8& table) : table_(table) {}

  // The first part of connect(). `exchange` takes this rank's handle, and returns those of all ranks.
  using Exchange = std::function<Result<std::vector<ListenHandle>>(const ListenHandle& own)>;
  Result<void> join(int device, int rank, const Exchange& exchange);

  Result<void> connect(RankGroup& group, int device, const Memory& memory) override;
  Result<void> start(size_t slot, const Workload& workload, const Operands& operands) override;
  Result<bool> test(size_t slot) override;

 private:
  struct Posted {
    void* request = nullptr;
    Bytes toFlush;  // the output, if it is on a GPU and its flush has not begun
  };

  Result<void> postWaiting();
  Result<void> post(const Workload& workload, const Operands& operands, void** request);

  const nccl::CollNetV8& table_;
  PluginObject comm_;
  PluginObject registration_;
  std::deque<std::pair<Workload, Operands>> waiting_;  // collectives that the plugin has not taken yet
  std::deque<Posted> posted_;
  bool onGpu_ = false;
};

}  // namespace weft::cli
