#include "base/word_copy.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstring>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

namespace weft::base {
namespace {

using Word = uint64_t;
// On x86-64 and AArch64, a store of an aligned pair writes each of its two words atomically.
using WordPair = Word __attribute__((vector_size(2 * sizeof(Word))));

constexpr size_t kCacheLineBytes = 64;
constexpr size_t kFlaggedLineBytes = 128;
// The GPU's polling keeps evicting the target's cache lines, so they are prefetched well ahead of the stores.
constexpr size_t kPrefetchBytes = 16 * kCacheLineBytes;

#ifdef __x86_64__
constexpr bool kStoresKeepOrder = true;
#else
constexpr bool kStoresKeepOrder = false;
#endif

// Orders stores as a PCI device sees them, which on AArch64 takes a stronger fence than threads need.
void orderStores() {
#ifdef __aarch64__
  asm volatile("dmb oshst" ::: "memory");
#else
  std::atomic_thread_fence(std::memory_order_seq_cst);
#endif
}

size_t bytesPastBoundary(const std::byte* address, size_t unit) { return reinterpret_cast<uintptr_t>(address) % unit; }

// Volatile, or the compiler would turn the loops around this into a memcpy.
template <class Unit>
void copyUnit(std::byte* target, const std::byte* source) {
  Unit unit;
  std::memcpy(&unit, source, sizeof unit);
  *reinterpret_cast<volatile Unit*>(target) = unit;
}

void copyAscending(std::byte* target, std::span<const std::byte> source) {
  const size_t size = source.size();
  size_t at = 0;
  for (; at < size && bytesPastBoundary(target + at, sizeof(Word)) != 0; ++at) target[at] = source[at];
  if (size - at >= sizeof(Word) && bytesPastBoundary(target + at, sizeof(WordPair)) != 0) {
    copyUnit<Word>(target + at, &source[at]);
    at += sizeof(Word);
  }
  for (; size - at >= kCacheLineBytes; at += kCacheLineBytes) {
    __builtin_prefetch(target + std::min(at + kPrefetchBytes, size - 1), 1);
#pragma GCC unroll 4
    for (size_t i = at; i < at + kCacheLineBytes; i += sizeof(WordPair)) copyUnit<WordPair>(target + i, &source[i]);
  }
  for (; size - at >= sizeof(Word); at += sizeof(Word)) copyUnit<Word>(target + at, &source[at]);
  for (; at < size; ++at) target[at] = source[at];
}

// Copies the data of all 128-byte lines, then their flag words, so that one fence is enough.
void copyFlagsLast(std::byte* target, std::span<const std::byte> source) {
  constexpr size_t kDataBytes = kFlaggedLineBytes - sizeof(Word);
  for (size_t line = 0; line < source.size(); line += kFlaggedLineBytes) {
    copyAscending(target + line, source.subspan(line, kDataBytes));
  }
  orderStores();
  for (size_t flag = kDataBytes; flag < source.size(); flag += kFlaggedLineBytes) {
    copyUnit<Word>(target + flag, &source[flag]);
  }
}

}  // namespace

void copyWholeWords(std::byte* target, std::span<const std::byte> source) {
  const bool wholeLines = bytesPastBoundary(target, kFlaggedLineBytes) == 0 && source.size() % kFlaggedLineBytes == 0;
  if (wholeLines && !kStoresKeepOrder) return copyFlagsLast(target, source);
  copyAscending(target, source);
}

void streamWholeWords(std::byte* target, std::span<const std::byte> source) {
#ifdef __x86_64__
  size_t at = std::min(source.size(), (kCacheLineBytes - bytesPastBoundary(target, kCacheLineBytes)) % kCacheLineBytes);
  copyAscending(target, source.first(at));
  for (const size_t end = source.size() - (source.size() - at) % kCacheLineBytes; at < end; at += sizeof(__m128i)) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(target + at),
                     _mm_loadu_si128(reinterpret_cast<const __m128i*>(&source[at])));
  }
  _mm_sfence();
  copyAscending(target + at, source.subspan(at));
#else
  copyWholeWords(target, source);
#endif
}

}  // namespace weft::base
