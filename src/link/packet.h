// Buffers for control and eager messages.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "base/list.h"
#include "fabric/fabric.h"
#include "fabric/host.h"
#include "fabric/key_pool.h"
#include "link/setup.h"
#include "link/wire.h"

namespace weft::link {

// Counts its holders, and goes back to its pool when the last lets go; by then it must be in no list. A pending send
// is a holder. So a packet that was acknowledged over one rail stays intact while a send on a stuck rail may read it.
struct Packet final : fabric::Operation, base::Link<> {
  std::byte* data = nullptr;
  size_t bytes = 0;
  const fabric::Region* region = nullptr;
  size_t offset = 0;        // into the region
  Packet** home = nullptr;  // the head of its free list
  Packet* nextFree = nullptr;
  unsigned holders = 0;

  // For the control channel.
  uint64_t sequence = 0;
  fabric::Time sentAt{};
  size_t rail = 0;

  [[nodiscard]] std::span<std::byte> span() const { return {data, bytes}; }
  [[nodiscard]] fabric::Buffer buffer() const { return {data, bytes, region}; }
  void release() {
    if (--holders == 0) nextFree = std::exchange(*home, this);
  }
  void complete(const fabric::Completion& /*completion*/) override { release(); }
};

// Fills in the rail and the checksum of a packet's header.
void seal(std::span<std::byte> packet, uint8_t rail);
// Whether a packet that has arrived is as it was sealed.
bool isIntact(const PacketHeader& header, std::span<const std::byte> packet);

// Free lists by size, refilled a slab at a time.
class PacketPool {
 public:
  PacketPool(const Setup& setup, fabric::KeyPool& keys, fabric::Access access = fabric::Access::Local)
      : setup_(setup), keys_(keys), access_(access) {}

  // A packet of up to kMaxHeaderBytes + kMaxEagerBytes, held once. Null if memory ran out; shortage() says how.
  Packet* take(size_t bytes) {
    const size_t sizeClass = classOf(bytes);
    Packet*& firstFree = free_.at(sizeClass);
    if (firstFree == nullptr && !refill(sizeClass)) return nullptr;
    Packet* packet = std::exchange(firstFree, firstFree->nextFree);
    packet->bytes = bytes;
    packet->holders = 1;
    return packet;
  }
  Packet* copyOf(std::span<const std::byte> bytes);
  // Puts the next `count` packets of that size into one slab. Slabs begin on page boundaries, so the first bytes of the
  // packets of many small slabs would compete for the same few sets of the CPU's cache. False if memory ran out.
  bool reserve(size_t bytes, size_t count);
  [[nodiscard]] const Error& shortage() const { return shortage_; }
  // Gives the system the pages of the packets that have not been taken since the last call, unless they are registered.
  void trim();

 private:
  // Each size class has room for the headers and a payload that is a power of two, as most payloads are.
  static constexpr size_t kSizeClasses = 10;
  static constexpr size_t kSmallestPayload = 128;
  static_assert(kSmallestPayload << (kSizeClasses - 1) == kMaxEagerBytes);

  static size_t capacityOf(size_t sizeClass) { return kMaxHeaderBytes + (kSmallestPayload << sizeClass); }
  static size_t classOf(size_t bytes) {
    if (bytes <= capacityOf(0)) return 0;
    return static_cast<size_t>(std::bit_width((bytes - kMaxHeaderBytes - 1) / kSmallestPayload));
  }

  struct FreeMemory {
    void operator()(std::byte* memory) const { std::free(memory); }
  };
  struct Slab {
    std::unique_ptr<std::byte, FreeMemory> memory;
    std::unique_ptr<fabric::Region> region;
    std::vector<Packet> packets;
  };

  [[gnu::cold, gnu::noinline]] bool refill(size_t sizeClass);
  bool addSlab(size_t sizeClass, size_t count);
  Result<void> grow(size_t sizeClass, size_t count);
  Result<std::unique_ptr<fabric::Region>> registerSlab(const Memory& memory);

  const Setup& setup_;
  fabric::KeyPool& keys_;
  fabric::Access access_;
  std::array<Packet*, kSizeClasses> free_{};
  std::vector<Slab> slabs_;
  Error shortage_;
};

// Null if memory ran out.
template <class Message>
Packet* encodePacket(PacketPool& pool, const PacketHeader& header, const Message& message,
                     std::span<const std::byte> payload = {}) {
  const size_t headBytes = base::encodedBytes(header, Message::kType, message);
  Packet* packet = pool.take(headBytes + payload.size());
  if (packet == nullptr) return nullptr;
  base::encodeInto({packet->data, headBytes}, header, Message::kType, message);
  std::copy(payload.begin(), payload.end(), packet->data + headBytes);
  return packet;
}

}  // namespace weft::link
