#include "cli/bench/collective/offload.h"

#include "base/try.h"

namespace weft::cli {

Result<void> Offload::start(size_t /*slot*/, const Workload& workload, const Operands& operands) {
  waiting_.push_back({workload, operands});
  return postWaiting();
}

Result<bool> Offload::test(size_t /*slot*/) {
  WEFT_TRY(postWaiting());
  if (requests_.empty()) return false;
  const bool done = WEFT_TRY(collNet_->test(requests_.front()));
  if (done) requests_.pop_front();
  return done;
}

Result<void> Offload::postWaiting() {
  for (; !waiting_.empty(); waiting_.pop_front()) {
    void* const request = WEFT_TRY(post(waiting_.front()));
    if (request == nullptr) break;
    requests_.push_back(request);
  }
  return {};
}

Result<void*> Offload::post(const Call& call) {
  const auto& [workload, operands] = call;
  switch (workload.operation) {
    case Operation::AllGather:
      return collNet_->allGather(workload.shareOf(workload.rank, operands.input), operands.output);
    case Operation::ReduceScatter:
      return collNet_->reduceScatter(operands.input, workload.shareOf(workload.rank, operands.output));
    default:
      return collNet_->allReduce(operands.input, operands.output);
  }
}

}  // namespace weft::cli
