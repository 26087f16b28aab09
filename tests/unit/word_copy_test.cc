// The copies into memory that a GPU reads. It does without Catch2, so that it also builds for another architecture.
#include "base/word_copy.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <vector>

#include "unit/require.h"

namespace weft::base {
namespace {

using test::require;
using Copy = void (*)(std::byte*, std::span<const std::byte>);

constexpr size_t kLineBytes = 128;
constexpr size_t kFlagBytes = 8;

std::vector<std::byte> nonZeroBytes(size_t count) {
  std::vector<std::byte> bytes(count);
  for (size_t i = 0; i < count; ++i) bytes[i] = static_cast<std::byte>(i % 251 + 1);
  return bytes;
}

void movesExactlyTheGivenBytes(Copy copy) {
  constexpr size_t kMostBytes = 3 * kLineBytes;
  const std::vector<std::byte> source = nonZeroBytes(kMostBytes + kLineBytes);
  for (size_t from = 0; from <= 8; ++from) {
    for (size_t to = 0; to < kLineBytes; ++to) {
      for (size_t bytes = 0; bytes <= kMostBytes; ++bytes) {
        alignas(kLineBytes) std::array<std::byte, kMostBytes + 2 * kLineBytes> target{};
        auto expected = target;
        copy(&target[to], {&source[from], bytes});
        std::copy_n(&source[from], bytes, &expected[to]);
        require(target == expected, "the given bytes are copied, and no others");
      }
    }
  }
}

// The source's second page cannot be read at first, which stops a copy half way for a look at its target.
struct Interruption {
  std::span<std::byte> page;
  std::span<const std::byte> target;
  std::span<std::byte> seen;
} interruption;

void onInterruption(int /*signal*/) {
  std::ranges::copy(interruption.target, interruption.seen.begin());
  mprotect(interruption.page.data(), interruption.page.size(), PROT_READ | PROT_WRITE);
}

// This shows the order of the stores in the program. That the hardware keeps it is beyond a test.
void writesTheFlagOfEachLineLast() {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  void* pages = mmap(nullptr, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(pages != MAP_FAILED, "two pages can be mapped");
  std::byte* const boundary = static_cast<std::byte*>(pages) + page;
  std::ranges::copy(nonZeroBytes(2 * page), boundary - page);
  const auto previousHandler = std::signal(SIGSEGV, onInterruption);

  for (size_t readable = kFlagBytes; readable < 3 * kLineBytes; readable += kFlagBytes) {
    alignas(kLineBytes) std::array<std::byte, 3 * kLineBytes> target{};
    auto seen = target;
    seen.fill(std::byte{1});
    interruption = {{boundary, page}, target, seen};
    const std::span<const std::byte> source(boundary - readable, target.size());
    mprotect(boundary, page, PROT_NONE);
    copyWholeWords(target.data(), source);
    require(std::ranges::equal(target, source) && seen.back() == std::byte{}, "the copy is interrupted, and goes on");
    for (size_t line = 0; line < seen.size(); line += kLineBytes) {
      const bool flagged = seen[line + kLineBytes - 1] != std::byte{};
      require(!flagged || std::equal(&seen[line], &seen[line] + kLineBytes, &source[line]), "a flagged line is whole");
    }
  }
  std::signal(SIGSEGV, previousHandler);
  munmap(pages, 2 * page);
}

}  // namespace
}  // namespace weft::base

int main() {
  using namespace weft::base;
  movesExactlyTheGivenBytes(copyWholeWords);
  movesExactlyTheGivenBytes(streamWholeWords);
  writesTheFlagOfEachLineLast();
}
