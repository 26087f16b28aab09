#include "pack/pack.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "pack/format.h"
#include "pack/kernel.h"

namespace weft::pack {
namespace {

const Kernel& bestKernel() {
  static const Kernel& best = **std::ranges::find_if(allKernels(), [](const Kernel* it) { return it->runsHere(); });
  return best;
}

std::span<uint8_t> asNumbers(std::span<std::byte> bytes) {
  return {reinterpret_cast<uint8_t*>(bytes.data()), bytes.size()};
}

}  // namespace

std::span<const Kernel* const> allKernels() {
#if defined(__x86_64__)
  static constexpr std::array kAll{&kAvx512Kernel, &kAvx2Kernel, &kScalarKernel};
#elif defined(__AARCH64EL__)
  static constexpr std::array kAll{&kNeonKernel, &kScalarKernel};
#else
  static constexpr std::array kAll{&kScalarKernel};
#endif
  return kAll;
}

size_t packWith(const Kernel& kernel, std::span<const std::byte> source, std::span<std::byte> space) {
  const std::span<const std::byte> tail = source.last(source.size() % kGroupBytes);
  const std::span groups(reinterpret_cast<const uint8_t*>(source.data()), source.size() - tail.size());
  if (groups.empty() || space.size() < tail.size()) return 0;
  if (!kernel.looksPackable(groups.first(std::min(groups.size(), kBlockBytes)))) return 0;

  size_t used = kHeaderBytes;
  for (size_t start = 0; start < groups.size(); start += kBlockBytes) {
    const std::span<const uint8_t> block = groups.subspan(start, std::min(kBlockBytes, groups.size() - start));
    const size_t latestEnd = std::min(start + block.size(), space.size() - tail.size());
    if (latestEnd < used + sizeof(BlockSize)) return 0;
    const size_t room = std::min<size_t>(latestEnd - used - sizeof(BlockSize), UINT16_MAX);
    const auto size = static_cast<BlockSize>(kernel.packBlock(block, asNumbers(space).subspan(used, room)));
    if (size == 0) return 0;
    std::memcpy(&space[used + size], &size, sizeof size);
    used += size + sizeof size;
  }
  std::ranges::copy(tail, space.subspan(used).begin());
  return used + tail.size();
}

bool unpackWith(const Kernel& kernel, std::span<std::byte> buffer, size_t packedBytes) {
  const std::span<std::byte> tail = buffer.last(buffer.size() % kGroupBytes);
  if (packedBytes > buffer.size() || packedBytes < kHeaderBytes + tail.size()) return false;
  size_t unread = packedBytes - tail.size();
  std::memmove(tail.data(), buffer.data() + unread, tail.size());

  const std::span<uint8_t> bytes = asNumbers(buffer);
  for (size_t end = buffer.size() - tail.size(); end > 0;) {
    const size_t start = (end - 1) / kBlockBytes * kBlockBytes;
    BlockSize size = 0;
    std::memcpy(&size, &bytes[unread - sizeof size], sizeof size);
    if (unread < kHeaderBytes + sizeof size + size) return false;
    unread -= sizeof size + size;
    if (!kernel.unpackBlock(bytes.subspan(unread, size), bytes.subspan(start, end - start))) return false;
    end = start;
  }
  return unread == kHeaderBytes;
}

bool isFastHere() { return &bestKernel() != &kScalarKernel; }

size_t pack(std::span<const std::byte> source, std::span<std::byte> space) {
  return packWith(bestKernel(), source, space);
}

bool unpackInPlace(std::span<std::byte> buffer, size_t packedBytes) {
  return unpackWith(bestKernel(), buffer, packedBytes);
}

}  // namespace weft::pack
