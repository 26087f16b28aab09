// The seam between the protocols and the network. libfabric stands behind it in the product, a simulator in tests.
//
// A domain, its endpoints and its regions are used by one thread at a time. Endpoints and regions die before their
// domain. The network promises no order, neither between messages nor between a message and a write.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "base/ip_address.h"
#include "weft/interface.h"
#include "weft/status.h"
#include "weft/transport.h"

namespace weft::fabric {

inline constexpr size_t kMaxNics = 8;  // per device

using NicSet = uint8_t;  // a bit for each
constexpr NicSet nicBit(size_t nic) { return static_cast<NicSet>(1U << nic); }
inline constexpr NicSet kAllNics = UINT8_MAX;

struct Nic {
  std::string name;
  base::IpAddress ip;  // of family None on fabrics without IP, where every NIC reaches every other
  uint8_t prefixBits = 0;
  uint32_t speedMbps = 0;
};

// What the provider under a domain can do.
struct Traits {
  std::string provider;
  std::string wireFamily;          // hosts can talk only if this is equal
  size_t maxSendBytes = 0;         // in one untagged send
  size_t maxBulkBytes = 0;         // in one write or tagged send
  size_t keyBytes = 8;             // width of a memory key
  bool providerPicksKeys = false;  // if so, a region's key differs from NIC to NIC
  bool virtualAddresses = false;   // writes aim at addresses, not at offsets into the region
  bool needsLocalRegion = false;   // even the source of a transfer must be registered
  bool hasWrites = false;
  bool hasImmediateData = false;  // a write can carry 32 bits to the target's completions
  bool hasTags = false;
  bool takesGpuMemory = false;    // it may be asked to register some, and then has reads too
  bool cheapEndpoints = false;    // an endpoint per peer is affordable, and opening one gives a fresh connection
  bool queuePerPeer = false;      // posts that wait for one peer take no room from those for another
  bool cpuCopies = false;         // the polling thread moves the bytes, so more threads give more bandwidth
  bool landsWholeWords = false;   // each aligned 8 bytes of a bulk transfer appear at once
  bool landsInOrder128 = false;   // each aligned 128 bytes of a bulk transfer appear in order
  bool tearsWordsOnGpus = false;  // even a small message may reach a GPU's memory in less than whole words
};

// An endpoint's name on the network. Unused bytes are zero.
struct Address {
  uint8_t size = 0;
  std::array<std::byte, 63> bytes{};

  bool operator==(const Address&) const = default;
};

// An endpoint's local name for a remote address.
using PeerAddr = uint64_t;

struct Completion;

// A posted operation. The fabric only hands the pointer back; one object may stand for several posts at once.
class Operation : public Interface {
 public:
  virtual void complete(const Completion& completion) = 0;
};

struct Completion {
  Operation* operation = nullptr;  // null for the immediate of a remote write, which has then landed in full
  uint32_t value = 0;              // the immediate, or the length of a received message
  int error = 0;                   // an errno value; a send or write that failed may still land
  uint8_t nic = 0;                 // where it happened; given only if the traits say takesGpuMemory
};

// Memory registered with every NIC of a domain. Destroying it does not stop a write that is under way.
class Region : public Interface {
 public:
  [[nodiscard]] virtual uint64_t key(size_t nic) const = 0;
};

// Local bytes. The region may be null for host memory, unless the traits say needsLocalRegion.
struct Buffer {
  std::byte* data = nullptr;
  size_t bytes = 0;
  const Region* region = nullptr;
};

// What others call the byte at `data`, which lies `offset` into its region.
inline uint64_t remoteAddress(const Traits& traits, const std::byte* data, uint64_t offset) {
  return traits.virtualAddresses ? reinterpret_cast<uintptr_t>(data) : offset;
}

struct WriteTarget {
  uint64_t address = 0;  // an offset unless the traits say virtualAddresses
  uint64_t key = 0;
  uint32_t immediate = 0;  // ignored unless the traits say hasImmediateData
};

struct ReadSource {
  uint64_t address = 0;  // as for a write
  uint64_t key = 0;
};

enum class PostResult : uint8_t {
  Pending,   // exactly one completion will follow
  Finished,  // a short untagged send that was copied at once; no completion follows
  Busy,      // not taken: full, or still connecting. This can last for ever
  Failed,    // not taken, and this route will not work as it is
};

// An endpoint. Destroying it is the fence: from then on nothing lands through it and its buffers are not read.
// Its pending operations then complete with an error, and everything that it will ever report is already queued
// (see Domain::poll). Notices not yet polled may be lost. Writes that it had sent may still land at their target.
class Endpoint : public Interface {
 public:
  [[nodiscard]] virtual const Address& address() const = 0;
  // Checks the address, which came off the wire. Adding one address twice is allowed, and takes two removals.
  virtual Result<PeerAddr> insertAddress(const Address& remote) = 0;
  virtual void removeAddress(PeerAddr peerAddr) = 0;
  // Comes before the first write to, or read from, this endpoint. Without cheap endpoints, only one endpoint per NIC
  // takes writes at a time.
  virtual Result<void> enableWrites() { return {}; }

  // A send's completion says only that the buffer is free again. Messages can be lost when a connection breaks.
  virtual PostResult send(PeerAddr to, const Buffer& message, Operation& operation) = 0;
  virtual PostResult receive(const Buffer& space, Operation& operation) = 0;
  // Success means that the bytes are in the target's memory.
  virtual PostResult write(PeerAddr to, const Buffer& source, const WriteTarget& target, Operation& operation) = 0;
  // Only if the traits say takesGpuMemory. A read of GPU memory pushes ahead of it all that the target's NIC has
  // written to that GPU; until then such writes may be invisible to the GPU, even though they have completed.
  virtual PostResult read(PeerAddr /*from*/, const Buffer& /*space*/, const ReadSource& /*source*/,
                          Operation& /*operation*/) {
    return PostResult::Failed;
  }
  // Tags have 48 bits. The receive must be posted before the send. Success means delivered, where the provider can
  // tell.
  virtual PostResult sendTagged(PeerAddr to, const Buffer& message, uint64_t tag, Operation& operation) = 0;
  virtual PostResult receiveTagged(const Buffer& space, uint64_t tag, Operation& operation) = 0;
};

// What others may do. GPU memory can always be read as well.
enum class Access : uint8_t { Local, RemoteWrite, RemoteRead };

// A device's NICs as one thread drives them, with one stream of completions.
class Domain : public Interface {
 public:
  [[nodiscard]] virtual const Traits& traits() const = 0;
  [[nodiscard]] virtual std::span<const Nic> nics() const = 0;

  // The new endpoint has none of the `retired` addresses, at which a sender may still be aiming.
  virtual Result<std::unique_ptr<Endpoint>> openEndpoint(size_t nic, std::span<const Address> retired) = 0;
  // False if endpoints that are merely nice to have would crowd out those that are needed.
  [[nodiscard]] virtual bool hasEndpointsToSpare() const { return true; }
  // Names the limit, if a connection has failed for lack of descriptors or locked memory. Otherwise empty.
  [[nodiscard]] virtual std::string shortage() const { return {}; }
  // `key` is unique in this domain, and ignored if the traits say providerPicksKeys.
  virtual Result<std::unique_ptr<Region>> registerMemory(const Memory& memory, Access access, uint64_t key) = 0;

  // Drives the network: nothing need move between polls. A poll that does not fill `completions` has handed over
  // all that was queued before it began.
  virtual size_t poll(std::span<Completion> completions) = 0;
  // Where another thread drives the network, a writer can learn of a delivery before its immediate is queued here.
  // This queues all such immediates.
  virtual void catchUp() {}

  // For a thread that wants to sleep: a descriptor to watch, edge-triggered, for input. -1 if there is none.
  [[nodiscard]] virtual int wakeDescriptor() const { return -1; }
  // Call before each sleep. False means that there is work to poll first.
  virtual bool prepareToSleep() { return true; }
};

}  // namespace weft::fabric
