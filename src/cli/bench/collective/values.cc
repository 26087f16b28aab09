#include "cli/bench/collective/values.h"

#include <bit>

namespace weft::cli {
namespace {

constexpr size_t kMaxMarkerSpacing = (size_t{16} << 10) / sizeof(float);
constexpr uint64_t kExactFloats = uint64_t{1} << 24;
constexpr uint64_t kWeights = 16;

// A rank contributes `common + weight * factor`, where only the weight depends on the rank.
struct Contributors {
  static Contributors one(int rank) { return {1, static_cast<uint64_t>(rank) % kWeights + 1}; }
  static Contributors all(int ranks) {
    Contributors sum{static_cast<uint64_t>(ranks), 0};
    for (int rank = 0; rank < ranks; ++rank) sum.weight += one(rank).weight;
    return sum;
  }

  uint64_t count;
  uint64_t weight;
};

class Values {
 public:
  Values(const Workload& workload, Keys keys, Coverage coverage)
      : workload_(workload),
        keys_{scramble(keys.markers), scramble(keys.background)},
        spacing_(std::clamp<size_t>(workload.elements / static_cast<size_t>(workload.ranks), 1, kMaxMarkerSpacing)),
        step_(coverage == Coverage::Whole ? 1 : spacing_),
        mask_(std::bit_floor(kExactFloats / static_cast<uint64_t>(workload.ranks)) / 2 - 1) {}

  // Calls `visit` with each covered position in the share of `owner`, and what the contributors add up to there.
  template <class Visit>
  void forShare(int owner, Contributors contributors, Visit visit) const {
    const size_t end = workload_.startOfShare(owner + 1);
    for (size_t at = (workload_.startOfShare(owner) + step_ - 1) / step_ * step_; at < end; at += step_) {
      const uint64_t bits = scramble((at % spacing_ == 0 ? keys_.markers : keys_.background) + at);
      const uint64_t common = bits & mask_;
      const uint64_t factor = (bits >> 32 & mask_) / kWeights + 1;
      visit(at, static_cast<float>(contributors.count * common + contributors.weight * factor));
    }
  }

 private:
  const Workload& workload_;
  Keys keys_;
  size_t spacing_;
  size_t step_;
  uint64_t mask_;
};

}  // namespace

void writeInput(const Workload& workload, Floats input, Keys keys, Coverage coverage) {
  const Values values(workload, keys, coverage);
  for (int owner = 0; owner < workload.ranks; ++owner) {
    if (workload.operation == Operation::AllGather && owner != workload.rank) continue;
    values.forShare(owner, Contributors::one(workload.rank), [&](size_t at, float value) { input[at] = value; });
  }
}

std::optional<WrongValue> findWrongOutput(const Workload& workload, Floats output, Keys keys, Coverage coverage) {
  const Values values(workload, keys, coverage);
  const Contributors everyone = Contributors::all(workload.ranks);
  std::optional<WrongValue> wrong;
  const auto compare = [&](size_t at, float expected) {
    if (output[at] != expected && !wrong) wrong = WrongValue{at, output[at], expected};
  };
  for (int owner = 0; owner < workload.ranks && !wrong; ++owner) {
    if (workload.operation == Operation::ReduceScatter && owner != workload.rank) continue;
    values.forShare(owner, workload.operation == Operation::AllGather ? Contributors::one(owner) : everyone, compare);
  }
  return wrong;
}

}  // namespace weft::cli
