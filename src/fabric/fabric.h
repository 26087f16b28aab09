// What the protocols need from a network. libfabric stands behind it in the product (src/ofi), a simulator in tests.
//
// A domain, with its endpoints and regions, is used by one thread at a time, and outlives them.
// The network promises no order, neither between messages nor between a message and a write.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/ip_address.h"
#include "base/nic_kind.h"
#include "weft/interface.h"
#include "weft/status.h"
#include "weft/transport.h"

namespace weft::fabric {

inline constexpr size_t kMaxMembers = 8;  // the NICs that make up a device
inline constexpr size_t kMaxNics = 16;    // those and its standbys

using NicSet = uint16_t;  // a bit for each
constexpr NicSet nicBit(size_t nic) { return static_cast<NicSet>(1U << nic); }
inline constexpr NicSet kAllNics = UINT16_MAX;

// Only members count in what NCCL is told. The others are the device's standbys, and come after them.
enum class NicRole : uint8_t {
  Member,
  Neighbour,  // a member of another device
  Spare,      // of no device: a slower port, a tunnel, or a further address of a port
};

struct Nic {
  std::string name;
  base::IpAddress ip;  // of family None on fabrics without IP, where every NIC reaches every other
  uint8_t prefixBits = 0;
  uint32_t speedMbps = 0;
  NicRole role = NicRole::Member;
  base::NicKind kind = base::NicKind::Physical;
  uint8_t port = 0;    // NICs with the same number, other than zero, are addresses of one physical port
  bool routed = true;  // false if it is known to have no route beyond its subnet
};

// Where packets from a NIC's address to some other address go.
struct Route {
  enum class Kind : uint8_t { Unknown, None, ThisHost, Outward };

  Kind kind = Kind::Unknown;
  std::optional<size_t> nic{};  // with Outward: a NIC on the interface that they leave by, if the device has one
  bool isExcluded = false;      // the user has ruled that interface out
};

// What the provider under a domain can do. A bulk post is one RMA write or tagged send.
struct Traits {
  std::string provider;
  std::string wireFamily;          // hosts can talk only if this is equal
  size_t maxSendBytes = 0;         // in one untagged send
  size_t maxBulkBytes = 0;         // in one bulk post
  size_t keyBytes = 8;             // width of a memory key
  bool providerPicksKeys = false;  // FI_MR_PROV_KEY; a region's key then differs from NIC to NIC
  bool virtualAddresses = false;   // FI_MR_VIRT_ADDR: writes aim at addresses, not at offsets into the region
  bool needsLocalRegion = false;   // FI_MR_LOCAL: even the source of a post must be registered
  bool hasWrites = false;
  bool hasImmediateData = false;  // a write can carry 32 bits to the target's completion queue
  bool hasTags = false;
  bool takesGpuMemory = false;    // FI_HMEM; it then has RMA reads too
  bool cheapEndpoints = false;    // an endpoint per peer is affordable, and a new one makes a new connection
  bool queuePerPeer = false;      // posts that wait for one peer take no room from those for another
  bool cpuCopies = false;         // the polling thread moves the bytes, so more threads give more bandwidth
  bool landsWholeWords = false;   // each aligned 8 bytes of a bulk post appear at once
  bool landsInOrder128 = false;   // each aligned 128 bytes of a bulk post appear in order
  bool tearsWordsOnGpus = false;  // even a small message may reach a GPU's memory in less than whole words
  bool needsChecksums = false;  // nothing like a NIC's CRC guards the bytes from end to end; never with takesGpuMemory
  bool buffersEarlyMessages = false;  // a message that finds no receive posted waits here, and costs its sender nothing
  bool closesLate = false;            // see Domain::holds
  // If not zero: more writes than this must not land on one NIC between two polls, or its completion queue overruns.
  size_t maxUnreadWrites = 0;
  // How long the NIC may wait before it sends a lost packet again. Zero for the kernel's TCP.
  std::chrono::milliseconds retransmitsAfter{};
};

// An endpoint's name on the network, as fi_getname gives it. Unused bytes are zero.
struct Address {
  uint8_t size = 0;
  std::array<std::byte, 63> bytes{};

  bool operator==(const Address&) const = default;
};

// An endpoint's own number for a remote address, like fi_addr_t.
using PeerAddr = uint64_t;

struct Buffer;
struct Completion;
struct WriteTarget;

// The context of a post. The fabric only hands the pointer back; one object may stand for several posts at once.
class Operation : public Interface {
 public:
  virtual void complete(const Completion& completion) = 0;
  // See Endpoint::writeStaged.
  virtual void stage(Buffer& /*source*/, WriteTarget& /*target*/) {}
};

struct Completion {
  Operation* operation = nullptr;  // null if it reports a remote write, which has then landed in full
  uint32_t value = 0;              // that write's immediate data, or the length of a received message
  int error = 0;                   // an errno value; a send or write that failed may still land
  uint8_t nic = 0;                 // where it happened; given only if the traits say takesGpuMemory
  // If the traits say needsChecksums: what came with a remote write or a tagged message; see Endpoint.
  uint32_t checksum = 0;
  bool isChecked = false;  // a worker has found the bytes of that write right; see Domain::checkWrites
};

// Memory that is registered with every NIC of a domain. Destroying it does not stop a write that is under way.
class Region : public Interface {
 public:
  [[nodiscard]] virtual uint64_t key(size_t nic) const = 0;
  // See Domain::registerSoon. Polls bring the wait to an end.
  [[nodiscard]] virtual Result<bool> isReady() const { return true; }
};

// The local side of a post. The region may be null for host memory, unless the traits say needsLocalRegion.
struct Buffer {
  std::byte* data = nullptr;
  size_t bytes = 0;
  const Region* region = nullptr;
};

// The address by which an RMA operation names the byte at `data`, which lies `offset` into its region.
inline uint64_t remoteAddress(const Traits& traits, const std::byte* data, uint64_t offset) {
  return traits.virtualAddresses ? reinterpret_cast<uintptr_t>(data) : offset;
}

struct WriteTarget {
  uint64_t address = 0;  // see remoteAddress
  uint64_t key = 0;
  uint32_t immediate = 0;  // ignored unless the traits say hasImmediateData
  uint32_t mask = 0;       // only if they say needsChecksums: the first bytes land as maskStart gives them
};

using MaskedBytes = std::array<std::byte, sizeof(WriteTarget::mask)>;

// Puts the first of `bytes` into `space`, XORed with the mask, and returns them.
inline std::span<std::byte> maskStart(std::span<const std::byte> bytes, uint32_t mask, MaskedBytes& space) {
  const size_t count = bytes.size() < space.size() ? bytes.size() : space.size();
  for (size_t i = 0; i < count; ++i) space[i] = bytes[i] ^ static_cast<std::byte>(mask >> (8 * i));
  return {space.data(), count};
}

struct ReadSource {
  uint64_t address = 0;  // see remoteAddress
  uint64_t key = 0;
};

enum class PostResult : uint8_t {
  Pending,   // exactly one completion will follow
  Finished,  // a short untagged send that was injected; no completion follows
  Busy,      // not taken: the queue is full, or the connection is not made yet. This can last for ever
  Failed,    // not taken, and this endpoint will not reach that peer
};

// Like fid_ep. Destroying an endpoint is the only fence: afterwards no remote write lands through it, and it reads none
// of our buffers. Its pending posts then complete with an error, and those completions are queued at once.
// Two things are not promised: immediate data that had not been polled may be lost, and a write that this endpoint had
// already sent may still land at its target. Without cheapEndpoints, a post that was aimed at a destroyed endpoint
// never lands through a new one, even at the same address. If the traits say closesLate, see Domain::holds.
class Endpoint : public Interface {
 public:
  [[nodiscard]] virtual const Address& address() const = 0;
  // Checks the address, which came off the wire. Inserting one address twice is allowed, and takes two removals.
  virtual Result<PeerAddr> insertAddress(const Address& remote) = 0;
  virtual void removeAddress(PeerAddr peer) = 0;
  // Call before removeAddress if the remote endpoint is known to have closed. Some providers can free no other address.
  virtual void markGone(PeerAddr /*peer*/) {}
  // Call on an endpoint that takes writes, once that peer has inserted its address. Some providers then send to it.
  virtual void markKnownTo(PeerAddr /*peer*/) {}
  // Must be called before a peer writes or reads through this endpoint. Without cheapEndpoints, only one endpoint per
  // NIC is enabled at a time.
  virtual Result<void> enableWrites() { return {}; }
  // False while destroying this endpoint, which takes writes, would keep the caller waiting for the NIC. Polls bring
  // that to an end. Always true unless the traits say closesLate.
  virtual bool isQuickToClose() { return true; }

  // A send's completion says only that the buffer is free again. Messages can be lost when a connection breaks.
  virtual PostResult send(PeerAddr to, const Buffer& message, Operation& operation) = 0;
  virtual PostResult receive(const Buffer& space, Operation& operation) = 0;
  // A completion without error means that the bytes are in the target's memory (FI_DELIVERY_COMPLETE). If the traits
  // say needsChecksums and hasImmediateData, base::crc32c of the source, seeded with the immediate data, goes with it.
  virtual PostResult write(PeerAddr to, const Buffer& source, const WriteTarget& target, Operation& operation) = 0;
  // The same, but the operation's `stage` may first change what is written. It runs on the thread that carries the
  // write, before each attempt to post it.
  virtual PostResult writeStaged(PeerAddr to, Buffer source, WriteTarget target, Operation& operation) {
    operation.stage(source, target);
    return write(to, source, target, operation);
  }
  // Only if the traits say takesGpuMemory. A NIC's writes to a GPU may be invisible to that GPU even after they have
  // completed. A read of the GPU's memory through the same NIC makes them visible.
  virtual PostResult read(PeerAddr /*from*/, const Buffer& /*space*/, const ReadSource& /*source*/,
                          Operation& /*operation*/) {
    return PostResult::Failed;
  }
  // Tags have 48 bits. The receive must be posted before the send. A completion says only that the buffer is free
  // again. If the traits say needsChecksums, base::crc32c of the message, seeded with the tag's low 32 bits, goes with
  // it.
  virtual PostResult sendTagged(PeerAddr to, const Buffer& message, uint64_t tag, Operation& operation) = 0;
  virtual PostResult receiveTagged(const Buffer& space, uint64_t tag, Operation& operation) = 0;
  // The same. An endpoint that closes late can let go of the buffer sooner if it knows who will send.
  virtual PostResult receiveTaggedFrom(PeerAddr /*sender*/, const Buffer& space, uint64_t tag, Operation& operation) {
    return receiveTagged(space, tag, operation);
  }
};

// What peers may do with a region. GPU memory can always be read as well.
enum class Access : uint8_t { Local, RemoteWrite, RemoteRead };

// Knows where remote writes belong. Any thread may ask.
class WriteLocator : public Interface {
 public:
  // The bytes that `check` uses for a write with this immediate data; empty if they are not known.
  [[nodiscard]] virtual std::span<const std::byte> locate(uint32_t immediate) const = 0;
  // Whether they fit the write's checksum. If so, it undoes the sender's stage and mask, in them and in the completion.
  virtual bool check(Completion& write) const = 0;
};

// How many more endpoints the process's descriptors allow.
enum class Supply : uint8_t {
  Plenty,
  Low,       // open none that only add speed
  Critical,  // close those too
};

// What an endpoint is for, by which some providers size its buffers.
enum class EndpointUse : uint8_t {
  Control,    // the only one that may receive untagged messages
  Sending,    // of any kind, and reading
  Receiving,  // writes and tagged messages
};

// All NICs of a device as one thread drives them: like fid_domain, together with its completion queue.
class Domain : public Interface {
 public:
  [[nodiscard]] virtual const Traits& traits() const = 0;
  [[nodiscard]] virtual std::span<const Nic> nics() const = 0;
  // Known only where the kernel's routes decide which NIC sends. It takes some microseconds.
  [[nodiscard]] virtual Route routeTo(size_t /*nic*/, const base::IpAddress& /*target*/) const { return {}; }

  // The new endpoint gets none of the `retired` addresses, to which a sender may still be writing.
  virtual Result<std::unique_ptr<Endpoint>> openEndpoint(size_t nic, std::span<const Address> retired) = 0;
  virtual Result<std::unique_ptr<Endpoint>> openEndpointFor(EndpointUse /*use*/, size_t nic,
                                                            std::span<const Address> retired) {
    return openEndpoint(nic, retired);
  }
  // If the traits say closesLate, a destroyed endpoint stops remote writes at once, but may go on using the buffers of
  // its own posts for seconds, even of failed ones. Their completions come late too. This says whether it may still use
  // some of `bytes`. Polls bring that to an end, and destroying their region waits for it.
  [[nodiscard]] virtual bool holds(std::span<const std::byte> /*bytes*/) const { return false; }
  [[nodiscard]] virtual Supply endpointSupply() { return Supply::Plenty; }
  // The NICs whose link is known to be down. It is cheap enough to ask every few milliseconds.
  [[nodiscard]] virtual NicSet nicsWithoutCarrier() { return 0; }
  // Names the limit, if a connection has failed for lack of descriptors or locked memory. Otherwise empty.
  [[nodiscard]] virtual std::string shortage() const { return {}; }
  // `key` is unique in this domain, and ignored if the traits say providerPicksKeys.
  virtual Result<std::unique_ptr<Region>> registerMemory(const Memory& memory, Access access, uint64_t key) = 0;
  // The same for host memory that only peers write to, but neither this call nor the region's destructor waits for the
  // domain's own thread. The region is of no use until it is ready, and may close only with the next ordinary one.
  virtual Result<std::unique_ptr<Region>> registerSoon(const Memory& memory, uint64_t key) {
    return registerMemory(memory, Access::RemoteWrite, key);
  }

  // Drives the network: nothing need move between polls. If a poll does not fill `completions`, it has handed over
  // every completion that was queued before it began.
  virtual size_t poll(std::span<Completion> completions) = 0;
  // Where a worker thread or the NIC drives the network, a write can be complete at its sender before its immediate
  // data counts as queued here. After this call, the immediate data of every such write is queued.
  virtual void catchUp() {}
  // Has this domain's own thread, if it has one, check each remote write against its checksum while the bytes are in
  // its cache. It uses bytes that were located earlier until catchUp returns, or their region ends. Null ends the
  // checking.
  virtual void checkWrites(const WriteLocator* /*locator*/) {}

  // For a thread that wants to sleep: a descriptor to watch, edge-triggered, for input. -1 if there is none.
  [[nodiscard]] virtual int wakeDescriptor() const { return -1; }
  // Call before each sleep. False means that there is work to poll first.
  virtual bool prepareToSleep() { return true; }
};

}  // namespace weft::fabric
