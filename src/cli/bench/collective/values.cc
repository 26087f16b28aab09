#include "cli/bench/collective/values.h"

#include <bit>
#include <limits>

namespace weft::cli {
namespace {

constexpr size_t kMaxMarkerSpacing = (size_t{16} << 10) / sizeof(float);
constexpr uint32_t kMostWeights = 16;

// A rank contributes `common + weight * factor`, where only the weight depends on the rank.
struct Contributors {
  uint32_t count;
  uint32_t weight;
};

// Those of one rank's value. Sums need the rest.
int significantBits(const Workload& workload) {
  if (workload.values == pack::Values::Bf16InFp32) return kBf16Bits;
  const int ofType = workload.values == pack::Values::Bf16 ? kBf16Bits : std::numeric_limits<float>::digits;
  const auto carries = static_cast<int>(std::bit_width(static_cast<unsigned>(workload.ranks - 1)));
  return workload.operation == Operation::AllGather ? ofType : ofType - carries;
}

class Values {
 public:
  Values(const Workload& workload, Keys keys, Coverage coverage)
      : workload_(workload),
        keys_{scramble(keys.markers), scramble(keys.background)},
        spacing_(std::clamp<size_t>(workload.elements / static_cast<size_t>(workload.ranks), 1, kMaxMarkerSpacing)),
        step_(coverage == Coverage::Whole ? 1 : spacing_),
        eighth_(1U << (significantBits(workload) - 3)),
        weights_(std::min(kMostWeights, eighth_)),
        mostFactor_(eighth_ / weights_),
        unit_(0.25F / static_cast<float>(eighth_)) {}

  [[nodiscard]] Contributors one(int rank) const { return {1, static_cast<uint32_t>(rank) % weights_ + 1}; }
  [[nodiscard]] Contributors all() const {
    Contributors sum{static_cast<uint32_t>(workload_.ranks), 0};
    for (int rank = 0; rank < workload_.ranks; ++rank) sum.weight += one(rank).weight;
    return sum;
  }

  // Calls `visit` with each covered position in the share of `owner`, and what the contributors add up to there.
  template <class Visit>
  void forShare(int owner, Contributors contributors, Visit visit) const {
    const size_t end = workload_.startOfShare(owner + 1);
    for (size_t at = (workload_.startOfShare(owner) + step_ - 1) / step_ * step_; at < end; at += step_) {
      visit(at, elementOf(scramble((at % spacing_ == 0 ? keys_.markers : keys_.background) + at), contributors));
    }
  }

 private:
  [[nodiscard]] uint32_t elementOf(uint64_t bits, Contributors contributors) const {
    if (workload_.values == pack::Values::RandomBits) {
      return contributors.count * static_cast<uint32_t>(bits) +
             contributors.weight * static_cast<uint32_t>(bits >> 32 | 1);
    }
    const uint32_t first = floatOf(bits, contributors);
    return workload_.values == pack::Values::Bf16 ? first | floatOf(scramble(bits), contributors) >> 16 : first;
  }

  // The sign and the exponent are those of a normal value. Each rank's mantissa is between four and eight eighths.
  [[nodiscard]] uint32_t floatOf(uint64_t bits, Contributors contributors) const {
    const auto common = static_cast<uint32_t>(4 * eighth_ + ((bits >> 40) * 3 * eighth_ >> 24));
    const auto factor = static_cast<uint32_t>((bits >> 16 & (mostFactor_ - 1)) + 1);
    const auto mantissa = static_cast<float>(contributors.count * common + contributors.weight * factor);
    return std::bit_cast<uint32_t>(mantissa * unit_ * pack::fromBf16(pack::normalBf16(bits) & 0xff80U));
  }

  const Workload& workload_;
  Keys keys_;
  size_t spacing_;
  size_t step_;
  uint32_t eighth_;  // of the range of a rank's mantissa, as a whole number
  uint32_t weights_;
  uint32_t mostFactor_;
  float unit_;
};

}  // namespace

void writeInput(const Workload& workload, Floats input, Keys keys, Coverage coverage) {
  const Values values(workload, keys, coverage);
  for (int owner = 0; owner < workload.ranks; ++owner) {
    if (workload.operation == Operation::AllGather && owner != workload.rank) continue;
    values.forShare(owner, values.one(workload.rank),
                    [&](size_t at, uint32_t bits) { input[at] = std::bit_cast<float>(bits); });
  }
}

std::optional<WrongValue> findWrongOutput(const Workload& workload, Floats output, Keys keys, Coverage coverage) {
  const Values values(workload, keys, coverage);
  const Contributors everyone = values.all();
  std::optional<WrongValue> wrong;
  const auto compare = [&](size_t at, uint32_t expected) {
    const auto found = std::bit_cast<uint32_t>(output[at]);
    if (found != expected && !wrong) wrong = WrongValue{at, found, expected};
  };
  for (int owner = 0; owner < workload.ranks && !wrong; ++owner) {
    if (workload.operation == Operation::ReduceScatter && owner != workload.rank) continue;
    values.forShare(owner, workload.operation == Operation::AllGather ? values.one(owner) : everyone, compare);
  }
  return wrong;
}

}  // namespace weft::cli
