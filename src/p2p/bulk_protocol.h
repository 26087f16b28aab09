// What a protocol supplies: a way to move a bulk message, one that is large or lies on a GPU, once it has met its
// buffer.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "fabric/mr_cache.h"
#include "link/peer.h"
#include "p2p/fault.h"

namespace weft::p2p {

// A bulk message at one end. After finish or fail, the mover has forgotten it.
class Transfer {
 public:
  std::byte* data = nullptr;
  size_t bytes = 0;                // of a receive: its capacity, until the size is known
  fabric::MrHandle* mr = nullptr;  // null only for a send, and only if the provider needs none

  [[nodiscard]] bool isOnGpu() const { return mr != nullptr && mr->isOnGpu(); }

  virtual void finish() = 0;
  // The buffer must be safe already. This may cancel other transfers.
  virtual void fail(const SharedFault& cause) = 0;

  [[nodiscard]] fabric::Buffer slice(size_t offset, size_t length, size_t domain) const {
    return {data + offset, length, mr != nullptr ? &mr->region(domain) : nullptr};
  }

 protected:
  ~Transfer() = default;
};

class Incoming : public Transfer {
 public:
  fabric::NicSet wroteThrough = 0;  // the mover adds to it, so that a flush knows where to read

  // Lets the sender start. The terms go to its mover.
  virtual void grant(std::span<const std::byte> terms) = 0;

 protected:
  ~Incoming() = default;
};

// The mover's side of a send.
class Departure : public Interface {
 public:
  // On return the source is no longer read, and every lane that may hold a part of it has been dropped.
  virtual void cancel() = 0;
};

// What the sender may have done with a grant.
enum class Exposure : uint8_t {
  None,     // nothing, or nothing that can still land
  Writing,  // anything
};

// The mover's side of a receive.
class Landing : public Interface {
 public:
  // The sender has announced the size, which is now in the transfer. This may finish it.
  virtual void expect() = 0;
  // On return nothing more lands in the buffer.
  virtual void cancel(Exposure exposure) = 0;
};

// Moves the bulk messages to and from one peer.
class Mover : public link::MessageSink {
 public:
  // A bulk message is being announced.
  virtual void prepare() = 0;
  // Queues the send for the next service. Null if the terms are malformed.
  virtual Departure* depart(Transfer& send, std::span<const std::byte> terms) = 0;
  virtual Landing& admit(Incoming& receive) = 0;
  virtual void service() = 0;
};

// A protocol's state for one device.
class Protocol : public Interface {
 public:
  struct Facts {
    std::string name;
    bool failover = false;
    fabric::Access access = fabric::Access::Local;
    size_t maxMessageBytes = kMaxMessageBytes;
    std::optional<uint32_t> ignoredImmediate{};  // for a protocol that writes: one that it ignores
  };

  [[nodiscard]] virtual Facts facts() const = 0;
  virtual std::unique_ptr<Mover> moverFor(link::Peer& peer) = 0;
  virtual void onImmediate(uint32_t /*immediate*/, size_t /*nic*/) {}
};

}  // namespace weft::p2p
