#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "stripe/wire.h"

namespace weft::stripe {

// Some of a transfer's blocks.
class BlockSet {
 public:
  // The run is valid, and may overlap earlier ones.
  void add(const BlockRun& run) {
    static_assert(kMaxRunBlocks <= kWordBits, "so that a run touches at most two words");
    const uint64_t ones = UINT64_MAX >> (kWordBits - run.count);
    const uint32_t word = run.first / kWordBits;
    const uint32_t shift = run.first % kWordBits;
    count_ += run.count - merge(words_[word], ones << shift);
    if (shift + run.count > kWordBits) count_ -= merge(words_[word + 1], ones >> (kWordBits - shift));
    end_ = std::max(end_, run.first + run.count);
  }

  void remove(const BlockRun& run) {
    for (uint32_t block = run.first; block < run.first + run.count; ++block) {
      count_ -= has(block) ? 1U : 0U;
      words_[block / kWordBits] &= ~(uint64_t{1} << block % kWordBits);
    }
  }

  [[nodiscard]] bool has(uint32_t block) const { return (words_[block / kWordBits] >> block % kWordBits & 1) != 0; }
  [[nodiscard]] uint32_t count() const { return count_; }
  [[nodiscard]] bool isAllOf(uint32_t blocks) const { return count_ == blocks && end_ == blocks; }

 private:
  static constexpr uint32_t kWordBits = 64;

  // Returns how many of the bits were set already.
  static uint32_t merge(uint64_t& word, uint64_t bits) {
    const uint64_t repeated = word & bits;
    word |= bits;
    return repeated == 0 ? 0 : static_cast<uint32_t>(std::popcount(repeated));
  }

  std::array<uint64_t, kMaxBlocks / kWordBits> words_{};
  uint32_t count_ = 0;
  uint32_t end_ = 0;
};

}  // namespace weft::stripe
