#include "base/word_copy.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace weft::base {

void copyWholeWords(std::byte* target, std::span<const std::byte> source) {
  constexpr size_t kWord = sizeof(uint64_t);
  const size_t head = std::min(source.size(), -reinterpret_cast<uintptr_t>(target) % kWord);
  const size_t words = (source.size() - head) / kWord;
  const size_t tail = head + words * kWord;

  std::copy_n(source.data(), head, target);
  auto* alignedTarget = reinterpret_cast<uint64_t*>(target + head);
  const std::byte* alignedSource = source.data() + head;
#pragma GCC unroll 8
  for (size_t i = 0; i < words; ++i) {
    uint64_t word = 0;
    std::memcpy(&word, alignedSource + i * kWord, kWord);
    __atomic_store_n(alignedTarget + i, word, __ATOMIC_RELAXED);
  }
  std::copy_n(source.data() + tail, source.size() - tail, target + tail);
}

}  // namespace weft::base
