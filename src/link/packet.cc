#include "link/packet.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "base/crc32c.h"
#include "base/try.h"

namespace weft::link {
namespace {

constexpr size_t kSlabBytes = size_t{64} * 1024;
constexpr size_t kFewestPerSlab = 4;

// What Packet::bytes says of a free packet. Any other value is left from a use since the last trim().
constexpr size_t kWithoutPages = 0;
constexpr size_t kUnusedOfLate = SIZE_MAX;

uint32_t checksumOf(std::span<const std::byte> packet) {
  return base::crc32c(packet.subspan(sizeof PacketHeader::checksum));
}

}  // namespace

void seal(std::span<std::byte> packet, uint8_t rail) {
  base::encodeInto(packet.subspan(sizeof PacketHeader::checksum), rail);
  base::encodeInto(packet, checksumOf(packet));
}

bool isIntact(const PacketHeader& header, std::span<const std::byte> packet) {
  return header.checksum == checksumOf(packet);
}

Packet* PacketPool::copyOf(std::span<const std::byte> bytes) {
  Packet* packet = take(bytes.size());
  if (packet != nullptr) std::copy(bytes.begin(), bytes.end(), packet->data);
  return packet;
}

bool PacketPool::reserve(size_t bytes, size_t count) {
  return count <= kFewestPerSlab || addSlab(classOf(bytes), count);
}

void PacketPool::trim() {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  for (size_t sizeClass = 0; sizeClass < kSizeClasses; ++sizeClass) {
    if (capacityOf(sizeClass) < 2 * page) continue;
    for (Packet* packet = free_[sizeClass]; packet != nullptr; packet = packet->nextFree) {
      if (packet->region != nullptr || packet->bytes == kWithoutPages) continue;
      if (std::exchange(packet->bytes, kUnusedOfLate) != kUnusedOfLate) continue;
      const size_t toFirstPage = (page - packet->offset % page) % page;
      madvise(packet->data + toFirstPage, (capacityOf(sizeClass) - toFirstPage) / page * page, MADV_DONTNEED);
      packet->bytes = kWithoutPages;
    }
  }
}

bool PacketPool::refill(size_t sizeClass) {
  return addSlab(sizeClass, std::max(kFewestPerSlab, kSlabBytes / capacityOf(sizeClass)));
}

bool PacketPool::addSlab(size_t sizeClass, size_t count) try {
  const Result<void> grown = grow(sizeClass, count);
  if (!grown) shortage_ = grown.error();
  return grown.has_value();
} catch (const std::bad_alloc&) {
  shortage_ = {Status::SystemError, "out of memory"};
  return false;
}

Result<void> PacketPool::grow(size_t sizeClass, size_t count) {
  const size_t capacity = capacityOf(sizeClass);
  // Whole pages: a forked child may lose those that are registered, and must not lose its heap with them.
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t bytes = (count * capacity + page - 1) / page * page;

  Slab slab;
  slab.memory.reset(static_cast<std::byte*>(std::aligned_alloc(page, bytes)));
  if (!slab.memory) return fail(Status::SystemError, "out of memory for {} bytes of packets", bytes);
  if (setup_.placeBuffer) setup_.placeBuffer({slab.memory.get(), bytes});
  // Where endpoints close late, the end of its region keeps a slab until they have let go of it.
  const fabric::Traits& traits = setup_.domain->traits();
  if (traits.needsLocalRegion || traits.closesLate || access_ != fabric::Access::Local) {
    slab.region = WEFT_TRY(registerSlab({slab.memory.get(), bytes}));
  }
  slab.packets = std::vector<Packet>(count);
  Slab& added = slabs_.emplace_back(std::move(slab));
  for (size_t i = count; i-- > 0;) {
    Packet& packet = added.packets[i];
    packet.offset = i * capacity;
    packet.data = added.memory.get() + packet.offset;
    packet.region = added.region.get();
    packet.home = &free_[sizeClass];
    packet.nextFree = std::exchange(*packet.home, &packet);
  }
  return {};
}

Result<std::unique_ptr<fabric::Region>> PacketPool::registerSlab(const Memory& memory) {
  const uint64_t key = WEFT_TRY(keys_.take());
  Result<std::unique_ptr<fabric::Region>> region = setup_.domain->registerMemory(memory, access_, key);
  if (!region) keys_.give(key);
  return region;
}

}  // namespace weft::link
