#include "cli/bench/pattern.h"

#include <algorithm>
#include <cstring>

namespace weft::cli {
namespace {

constexpr size_t kWordBytes = sizeof(uint64_t);
constexpr size_t kMarkerSpacing = size_t{16} << 10;
constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

class Pattern {
 public:
  Pattern(size_t bytes, pack::Values values, uint64_t number, Coverage coverage)
      : step(coverage == Coverage::Whole ? kWordBytes : kMarkerSpacing),
        tail(bytes - std::min(bytes, kWordBytes + bytes % kWordBytes)),
        values_(values),
        key_(scramble(number)) {}

  [[nodiscard]] uint64_t wordAt(size_t offset) const {
    return pack::sampleWord(values_, scramble(key_ + offset / kWordBytes));
  }

  [[nodiscard]] std::byte byteAt(size_t offset) const {
    const uint64_t word = wordAt(offset);
    return std::as_bytes(std::span(&word, 1))[offset % kWordBytes];
  }

  const size_t step;  // the distance between covered words
  const size_t tail;  // the offset of the last whole word; from there on, every byte is covered

 private:
  pack::Values values_;
  uint64_t key_;
};

}  // namespace

uint64_t scramble(uint64_t value) {
  for (int round = 0; round < 2; ++round) {
    value = (value + 1) * kGoldenRatio;
    value ^= value >> 32;
  }
  return value;
}

void writePattern(std::span<std::byte> message, pack::Values values, uint64_t number, Coverage coverage) {
  const Pattern pattern(message.size(), values, number, coverage);
  for (size_t offset = 0; offset < pattern.tail; offset += pattern.step) {
    const uint64_t word = pattern.wordAt(offset);
    std::memcpy(&message[offset], &word, kWordBytes);
  }
  for (size_t offset = pattern.tail; offset < message.size(); ++offset) message[offset] = pattern.byteAt(offset);
}

std::optional<size_t> findMismatch(std::span<const std::byte> message, pack::Values values, uint64_t number,
                                   Coverage coverage) {
  const Pattern pattern(message.size(), values, number, coverage);
  size_t offset = 0;
  for (; offset < pattern.tail; offset += pattern.step) {
    const uint64_t word = pattern.wordAt(offset);
    if (std::memcmp(&message[offset], &word, kWordBytes) != 0) break;
  }
  // Byte by byte from the word that differs, or else through the tail.
  for (offset = std::min(offset, pattern.tail); offset < message.size(); ++offset) {
    if (message[offset] != pattern.byteAt(offset)) return offset;
  }
  return std::nullopt;
}

}  // namespace weft::cli
