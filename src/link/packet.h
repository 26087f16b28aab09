// Buffers for control and eager messages.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <span>
#include <vector>

#include "base/list.h"
#include "fabric/fabric.h"
#include "fabric/host.h"
#include "fabric/key_pool.h"
#include "link/setup.h"
#include "link/wire.h"

namespace weft::link {

// Goes back to its pool when the last holder lets go. A pending send is a holder, so a packet that was replayed and
// acknowledged over one rail stays intact while a stuck rail may still read it.
struct Packet final : fabric::Operation, base::Link<> {
  std::byte* data = nullptr;
  size_t bytes = 0;
  const fabric::Region* region = nullptr;
  size_t offset = 0;  // into the region
  base::List<Packet>* home = nullptr;
  unsigned holders = 0;

  // For the channel.
  uint64_t sequence = 0;
  fabric::Time sentAt{};
  size_t rail = 0;

  [[nodiscard]] std::span<std::byte> span() const { return {data, bytes}; }
  [[nodiscard]] fabric::Buffer buffer() const { return {data, bytes, region}; }
  void release() {
    if (--holders == 0) home->pushFront(*this);
  }
  void complete(const fabric::Completion& /*completion*/) override { release(); }
};

// Free lists by size, refilled a slab at a time.
class PacketPool {
 public:
  PacketPool(const Setup& setup, fabric::KeyPool& keys, fabric::Access access = fabric::Access::Local)
      : setup_(setup), keys_(keys), access_(access) {}

  // A packet of up to kMaxHeaderBytes + kMaxEagerBytes, held once. Null if memory ran out; shortage() says how.
  Packet* take(size_t bytes);
  Packet* copyOf(std::span<const std::byte> bytes);
  [[nodiscard]] const Error& shortage() const { return shortage_; }

 private:
  static constexpr size_t kSizeClasses = 10;

  struct FreeMemory {
    void operator()(std::byte* memory) const { std::free(memory); }
  };
  struct Slab {
    std::unique_ptr<std::byte, FreeMemory> memory;
    std::unique_ptr<fabric::Region> region;
    std::vector<Packet> packets;
  };

  [[gnu::cold]] bool refill(size_t sizeClass);
  Result<void> grow(size_t sizeClass);
  Result<std::unique_ptr<fabric::Region>> registerSlab(const Memory& memory);

  const Setup& setup_;
  fabric::KeyPool& keys_;
  fabric::Access access_;
  std::array<base::List<Packet>, kSizeClasses> free_;
  std::vector<Slab> slabs_;
  Error shortage_;
};

// Null if memory ran out.
template <class Message>
Packet* encodePacket(PacketPool& pool, const PacketHeader& header, const Message& message,
                     std::span<const std::byte> payload = {}) {
  Packet* packet = pool.take(PacketHeader::kBytes + encodedBound(message) + payload.size());
  if (packet == nullptr) return nullptr;
  packet->bytes -= base::encodeInto(packet->span(), header, Message::kType, message);
  std::copy(payload.begin(), payload.end(), packet->data + packet->bytes);
  packet->bytes += payload.size();
  return packet;
}

}  // namespace weft::link
