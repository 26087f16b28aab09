#include "cli/bench/collective/ring.h"

#include <algorithm>
#include <array>
#include <bit>
#include <functional>

#include "base/try.h"

namespace weft::cli {
namespace {

// The values that NCCL uses.
constexpr size_t kSliceElements = (size_t{512} << 10) / sizeof(float);
constexpr size_t kOpenTransfers = 8;

// Copying blocks lets compilers use vectors without first proving that the two do not overlap.
template <class Add>
void addInto(Floats sums, Floats terms, Add add) {
  std::array<float, 64> block{};
  size_t at = 0;
  for (; at + block.size() <= sums.size(); at += block.size()) {
    std::copy_n(&terms[at], block.size(), block.begin());
    for (size_t i = 0; i < block.size(); ++i) sums[at + i] = add(sums[at + i], block[i]);
  }
  for (; at < sums.size(); ++at) sums[at] = add(sums[at], terms[at]);
}

void addInto(Floats sums, Floats terms, pack::Values values) {
  const auto bitsOf = [](float element) { return std::bit_cast<uint32_t>(element); };
  const auto addIntegers = [&](float a, float b) { return std::bit_cast<float>(bitsOf(a) + bitsOf(b)); };
  // The sums are exact, so they need no rounding.
  const auto addPairs = [&](float a, float b) {
    const float low = pack::fromBf16(bitsOf(a)) + pack::fromBf16(bitsOf(b));
    const float high = pack::fromBf16(bitsOf(a) >> 16) + pack::fromBf16(bitsOf(b) >> 16);
    return std::bit_cast<float>(bitsOf(high) | bitsOf(low) >> 16);
  };
  if (values == pack::Values::RandomBits) return addInto(sums, terms, addIntegers);
  values == pack::Values::Bf16 ? addInto(sums, terms, addPairs) : addInto(sums, terms, std::plus());
}

}  // namespace

Result<void> Ring::connect(RankGroup& group, int device, const Memory& memory) {
  const auto next = static_cast<size_t>((group.rank() + 1) % group.size());
  while (channels_.size() < slots_) {
    Connection& connection = channels_.emplace_back(plugin_, group, memory).connection;
    const ListenHandle own = WEFT_TRY(connection.listen(device));
    const std::vector<ListenHandle> handles = WEFT_TRY(exchangeHandles(group, own));
    WEFT_TRY(connection.connect(device, handles[next]));
  }
  return {};
}

Result<void> Ring::start(size_t slot, const Workload& workload, const Operands& operands) {
  return channels_[slot].start(workload, operands);
}

Result<bool> Ring::test(size_t slot) {
  for (RingChannel& channel : channels_) WEFT_TRY(channel.advance());
  return channels_[slot].done();
}

Result<void> Ring::RingChannel::start(const Workload& workload, const Operands& operands) {
  workload_ = workload;
  operands_ = operands;
  const auto ranks = static_cast<size_t>(workload.ranks);
  slices_ = (workload.elements + ranks * kSliceElements - 1) / (ranks * kSliceElements);
  const size_t half = (ranks - 1) * slices_;
  first_ = workload.operation == Operation::AllGather ? half : 0;
  end_ = workload.operation == Operation::ReduceScatter ? half : 2 * half;
  nextSend_ = nextReceive_ = received_ = first_;
  WEFT_TRY(postSends());
  WEFT_TRY(postReceives());
  if (workload.operation == Operation::AllGather) {
    const Floats own = workload.shareOf(workload.rank, operands.input);
    std::copy(own.begin(), own.end(), workload.shareOf(workload.rank, operands.output).begin());
  }
  return {};
}

Result<void> Ring::RingChannel::advance() {
  WEFT_TRY(takeArrivals());
  WEFT_TRY(postSends());
  WEFT_TRY(postReceives());
  while (connection.openSends() > 0) {
    if (!WEFT_TRY(connection.pollSend())) break;
  }
  return {};
}

// Empty slices, which there are when ranks outnumber elements, are skipped on both sides.
Result<void> Ring::RingChannel::takeArrivals() {
  for (; received_ < nextReceive_; ++received_) {
    const Floats slice = arrivalOf(operands_.output, received_);
    if (slice.empty()) continue;
    const std::optional<size_t> arrived = WEFT_TRY(connection.pollReceive());
    if (!arrived) break;
    WEFT_TRY(expectSize(*arrived, slice.size_bytes()));
    const bool reducing = received_ / slices_ < static_cast<size_t>(workload_.ranks) - 1;
    if (reducing) addInto(slice, arrivalOf(operands_.input, received_), workload_.values);
  }
  return {};
}

// The first step sends from the input, and each later one what the step before it brought.
Result<void> Ring::RingChannel::postSends() {
  for (; nextSend_ < std::min(received_ + slices_, end_) && connection.openSends() < kOpenTransfers; ++nextSend_) {
    const Floats slice = sliceOf(nextSend_ < first_ + slices_ ? operands_.input : operands_.output, nextSend_);
    if (!slice.empty()) WEFT_TRY(connection.startSend(std::as_writable_bytes(slice)));
  }
  return {};
}

// The receive for a slice's final value may be posted on the buffer that still holds its partial sum. That is safe,
// since the final value cannot arrive before the partial sum has been sent.
Result<void> Ring::RingChannel::postReceives() {
  for (; nextReceive_ < end_ && connection.openReceives() < kOpenTransfers; ++nextReceive_) {
    const Floats slice = arrivalOf(operands_.output, nextReceive_);
    if (!slice.empty()) WEFT_TRY(connection.startReceive(std::as_writable_bytes(slice)));
  }
  return {};
}

// The part of `whole` that this rank sends as that message. It receives the same part one step earlier.
Floats Ring::RingChannel::sliceOf(Floats whole, size_t message) const {
  const auto step = static_cast<int>(message / slices_);
  const Floats share = workload_.shareOf((workload_.rank + 2 * workload_.ranks - 1 - step) % workload_.ranks, whole);
  const size_t start = std::min(message % slices_ * kSliceElements, share.size());
  return share.subspan(start, std::min(kSliceElements, share.size() - start));
}

}  // namespace weft::cli
