#include "base/word_copy.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace weft::base {
namespace {

using Word = uint64_t;
// x86-64 and AArch64 both store each half of an aligned pair at once.
using WordPair = Word __attribute__((vector_size(2 * sizeof(Word))));

constexpr size_t kLineBytes = 64;
// The GPU's polling keeps taking the target's lines away, so they are asked for well ahead of the stores.
constexpr size_t kPrefetchBytes = 16 * kLineBytes;

// Volatile, or the compiler would turn the loops around this into a memcpy.
template <class Unit>
void copyUnit(std::byte* target, const std::byte* source) {
  Unit unit;
  std::memcpy(&unit, source, sizeof unit);
  *reinterpret_cast<volatile Unit*>(target) = unit;
}

}  // namespace

void copyWholeWords(std::byte* target, std::span<const std::byte> source) {
  const size_t size = source.size();
  const auto aligned = [&](size_t at, size_t unit) { return reinterpret_cast<uintptr_t>(target + at) % unit == 0; };
  size_t at = 0;
  for (; at < size && !aligned(at, sizeof(Word)); ++at) target[at] = source[at];
  if (size - at >= sizeof(Word) && !aligned(at, sizeof(WordPair))) {
    copyUnit<Word>(target + at, &source[at]);
    at += sizeof(Word);
  }
  for (; size - at >= kLineBytes; at += kLineBytes) {
    __builtin_prefetch(target + std::min(at + kPrefetchBytes, size - 1), 1);
#pragma GCC unroll 4
    for (size_t i = at; i < at + kLineBytes; i += sizeof(WordPair)) copyUnit<WordPair>(target + i, &source[i]);
  }
  for (; size - at >= sizeof(Word); at += sizeof(Word)) copyUnit<Word>(target + at, &source[at]);
  for (; at < size; ++at) target[at] = source[at];
}

}  // namespace weft::base
