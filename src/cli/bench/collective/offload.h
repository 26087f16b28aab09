// The collectives as calls of a plugin's CollNet.
#pragma once

#include <deque>
#include <memory>

#include "cli/bench/collective/algorithm.h"
#include "cli/net/collnet.h"

namespace weft::cli {

class Offload final : public Algorithm {
 public:
  // It must be connected.
  explicit Offload(std::unique_ptr<CollNet> collNet) : collNet_(std::move(collNet)) {}

  Result<void> start(size_t slot, const Workload& workload, const Operands& operands) override;
  Result<bool> test(size_t slot) override;

 private:
  struct Call {
    Workload workload;
    Operands operands;
  };

  Result<void> postWaiting();
  Result<void*> post(const Call& call);

  std::unique_ptr<CollNet> collNet_;
  std::deque<Call> waiting_;  // for the plugin to take them
  std::deque<void*> requests_;
};

}  // namespace weft::cli
