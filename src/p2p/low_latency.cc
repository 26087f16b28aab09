#include "p2p/low_latency.h"

#include "base/log.h"

namespace weft::p2p {

LowLatencyRules::Unit LowLatencyRules::unitOf(size_t registeredBytes, bool marked) const {
  if (registeredBytes == sizes_.ll128Bytes) return Unit::Line;
  if (registeredBytes == sizes_.llBytes) return Unit::Word;
  return marked || registeredBytes < sizes_.llBytes ? Unit::Line : Unit::None;
}

bool LowLatencyRules::needsBounceBuffer(const PostedBuffer& buffer) const {
  constexpr size_t kNcclSteps = 8;  // into which NCCL cuts a protocol's buffer; it receives one at a time
  const Unit unit = unitOf(buffer);
  if (unit == Unit::None || buffer.isOnGpu()) return false;
  if (!buffer.markedPolled && buffer.capacity * kNcclSteps > buffer.mr->memory().bytes) return false;
  return !(unit == Unit::Word ? traits_.landsWholeWords : traits_.landsInOrder128);
}

// A refusal ends the job, so without NCCL's mark both the size and the order of registration must fit.
Status LowLatencyRules::checkOnGpu(const fabric::MrHandle& mr, bool marked) const {
  const size_t bytes = mr.memory().bytes;
  const bool recognised =
      (&mr == first_[0] && bytes == sizes_.llBytes) || (&mr == first_[1] && bytes == sizes_.ll128Bytes);
  if (!marked && !recognised) return Status::Ok;
  const bool isLl = unitOf(bytes, true) == Unit::Word;
  if (isLl ? !traits_.tearsWordsOnGpus : traits_.landsInOrder128) return Status::Ok;
  return base::report(Status::InvalidUsage,
                      "NCCL has chosen its {} protocol, which would give wrong results: provider {} does not promise "
                      "that {} in GPU memory. Unset NCCL_PROTO, or set it to Simple",
                      isLl ? "LL" : "LL128", traits_.provider,
                      isLl ? "each 8 bytes land at once" : "each 128 bytes land in order");
}

}  // namespace weft::p2p
