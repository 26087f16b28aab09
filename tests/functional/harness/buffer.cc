#include "functional/harness/buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <vector>

#include "functional/harness/check.h"
#include "pack/samples.h"
#include "stripe/stripe_mask.h"

namespace weft::functional {
namespace {

// Twice a prime, so that a piece in the wrong place never looks right, and bf16 stay aligned.
constexpr size_t kPeriod = 2 * size_t{131'071};

const size_t pageBytes = static_cast<size_t>(sysconf(_SC_PAGESIZE));

size_t pagesFor(size_t bytes) { return (bytes + pageBytes - 1) / pageBytes; }

// Patterns are copied from a table, which is fast even under a sanitizer. It holds two periods.
std::vector<std::byte> patternTable = [] {
  std::vector<std::byte> table(2 * kPeriod);
  uint64_t state = 1;
  for (size_t i = 0; i < kPeriod; ++i) {
    state = state * 6364136223846793005 + 1442695040888963407;
    table[i] = table[i + kPeriod] = static_cast<std::byte>(1 + (state >> 40) % 0xd0);
  }
  return table;
}();

const std::byte* patternOf(uint64_t seed) { return &patternTable[seed % kPeriod * 2 * 7919 % kPeriod]; }

}  // namespace

void useFloatsAsPatterns() {
  std::minstd_rand random;
  for (size_t at = 0; at < kPeriod; at += sizeof(uint16_t)) {
    const uint16_t value = pack::normalBf16(random());
    std::memcpy(&patternTable[at], &value, sizeof value);
    if (patternTable[at] == kPoison || patternTable[at] == kFreed || patternTable[at] == std::byte{})
      patternTable[at] ^= std::byte{1};
  }
  std::copy_n(patternTable.begin(), kPeriod, patternTable.begin() + kPeriod);
}

void writePattern(Bytes bytes, uint64_t seed) {
  for (size_t at = 0; at < bytes.size(); at += kPeriod) {
    std::memcpy(&bytes[at], patternOf(seed), std::min(kPeriod, bytes.size() - at));
  }
}

bool holdsPattern(Bytes bytes, uint64_t seed) {
  for (size_t at = 0; at < bytes.size(); at += kPeriod) {
    if (std::memcmp(&bytes[at], patternOf(seed), std::min(kPeriod, bytes.size() - at)) != 0) return false;
  }
  return true;
}

void fill(Bytes bytes, std::byte value) {
  if (!bytes.empty()) std::memset(bytes.data(), static_cast<int>(value), bytes.size());
}

bool holdsOnly(Bytes bytes, std::byte value) {
  return bytes.empty() || (bytes[0] == value && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0);
}

bool holdsFreedByte(Bytes message) {
  const size_t blockBytes = stripe::blockBytesFor(message.size());
  for (size_t at = 0; at < message.size(); ++at) {
    if (message[at] == kFreed && at % blockBytes >= sizeof(fabric::MaskedBytes)) return true;
  }
  return false;
}

Buffer::Buffer(size_t size) {
  void* mapping = mmap(nullptr, (pagesFor(size) + 2) * pageBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(mapping != MAP_FAILED);
  bytes_ = {static_cast<std::byte*>(mapping) + pageBytes, size};
  CHECK_EQ(mprotect(bytes_.data(), size, PROT_READ | PROT_WRITE), 0);
  if (size >= 16 * kMiB) madvise(bytes_.data(), size, MADV_HUGEPAGE);  // only to save time
  fill(bytes_, kPoison);
}

Buffer::~Buffer() { munmap(bytes_.data() - pageBytes, (pagesFor(bytes_.size()) + 2) * pageBytes); }

void Buffer::revoke() { CHECK_EQ(mprotect(bytes_.data(), bytes_.size(), PROT_NONE), 0); }

void Buffer::discard() {
  madvise(bytes_.data(), bytes_.size(), MADV_NOHUGEPAGE);
  CHECK_EQ(madvise(bytes_.data(), bytes_.size(), MADV_DONTNEED), 0);
}

bool Buffer::touchedSinceDiscard() const {
  std::vector<unsigned char> pages(pagesFor(bytes_.size()));
  CHECK_EQ(mincore(bytes_.data(), bytes_.size(), pages.data()), 0);
  return std::any_of(pages.begin(), pages.end(), [](unsigned char flags) { return (flags & 1) != 0; });
}

}  // namespace weft::functional
