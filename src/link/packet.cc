#include "link/packet.h"

#include <unistd.h>

#include <algorithm>
#include <bit>

#include "base/text.h"

namespace weft::link {
namespace {

// A class holds a payload that is a power of two, as most are, and its headers.
constexpr size_t kSmallestPayload = 128;
constexpr size_t kSlabBytes = size_t{64} * 1024;
constexpr size_t kFewestPerSlab = 4;

constexpr size_t capacityOf(size_t sizeClass) { return kMaxHeaderBytes + (kSmallestPayload << sizeClass); }

size_t classOf(size_t bytes) {
  if (bytes <= capacityOf(0)) return 0;
  return static_cast<size_t>(std::bit_width((bytes - kMaxHeaderBytes - 1) / kSmallestPayload));
}

}  // namespace

Packet* PacketPool::take(size_t bytes) {
  static_assert(capacityOf(kSizeClasses - 1) == kMaxHeaderBytes + kMaxEagerBytes);
  const size_t sizeClass = classOf(bytes);
  if (free_.at(sizeClass).empty() && !refill(sizeClass)) return nullptr;
  Packet* packet = free_[sizeClass].popFront();
  packet->bytes = bytes;
  packet->holders = 1;
  return packet;
}

Packet* PacketPool::copyOf(std::span<const std::byte> bytes) {
  Packet* packet = take(bytes.size());
  if (packet != nullptr) std::copy(bytes.begin(), bytes.end(), packet->data);
  return packet;
}

bool PacketPool::refill(size_t sizeClass) {
  const Result<void> grown = grow(sizeClass);
  if (!grown) shortage_ = grown.error();
  return grown.has_value();
}

Result<void> PacketPool::grow(size_t sizeClass) {
  const size_t capacity = capacityOf(sizeClass);
  const size_t count = std::max(kFewestPerSlab, kSlabBytes / capacity);
  // Whole pages: a forked child may lose those that are registered, and must not lose its heap with them.
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t bytes = (count * capacity + page - 1) / page * page;

  Slab slab;
  slab.memory.reset(static_cast<std::byte*>(std::aligned_alloc(page, bytes)));
  if (!slab.memory) return failure(Status::SystemError, base::format("out of memory for {} bytes of packets", bytes));
  if (setup_.placeBuffer) setup_.placeBuffer({slab.memory.get(), bytes});
  if (setup_.domain->traits().needsLocalRegion || access_ != fabric::Access::Local) {
    Result<std::unique_ptr<fabric::Region>> region = registerSlab({slab.memory.get(), bytes});
    if (!region) return failure(region.error());
    slab.region = std::move(*region);
  }
  slab.packets = std::vector<Packet>(count);
  for (size_t i = 0; i < count; ++i) {
    Packet& packet = slab.packets[i];
    packet.offset = i * capacity;
    packet.data = slab.memory.get() + packet.offset;
    packet.region = slab.region.get();
    packet.home = &free_[sizeClass];
    packet.home->pushBack(packet);
  }
  slabs_.push_back(std::move(slab));
  return {};
}

Result<std::unique_ptr<fabric::Region>> PacketPool::registerSlab(const Memory& memory) {
  const Result<uint64_t> key = keys_.take();
  if (!key) return failure(key.error());
  Result<std::unique_ptr<fabric::Region>> region = setup_.domain->registerMemory(memory, access_, *key);
  if (!region) keys_.give(*key);
  return region;
}

}  // namespace weft::link
