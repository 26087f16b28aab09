// What a device offers, free of NCCL's types and versions.
//
// Every call is thread-safe and none waits for the network. A call that fails has already logged why.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>

#include "weft/interface.h"
#include "weft/status.h"

namespace weft {

namespace stats {
struct DeviceSnapshot;
}

inline constexpr size_t kMaxGroup = 8;                                       // buffers in one receive
inline constexpr size_t kMaxReceives = 32;                                   // open receives per comm
inline constexpr size_t kMaxSends = kMaxReceives * kMaxGroup;                // open sends per comm
inline constexpr size_t kMaxMessageBytes = std::numeric_limits<int>::max();  // NCCL reads sizes back as int

// Names a listener. NCCL has room for 128 bytes, but old releases carry only 120 of a CollNet handle,
// and a CollNet handle needs a few bytes of its own.
using Handle = std::array<std::byte, 112>;

// Who asked for a listener or a connection, so that what it abandons can be released.
using Owner = const void*;

enum class MemoryKind : uint8_t { Host, Gpu };

// Where a dma-buf holds some GPU memory. The descriptor is the caller's, who may close it once the call has returned.
struct DmaBuf {
  int descriptor = -1;
  uint64_t offset = 0;
};

// The CPU never touches GPU memory: only its registration says that a buffer is of that kind.
struct Memory {
  std::byte* data = nullptr;
  size_t bytes = 0;
  MemoryKind kind = MemoryKind::Host;
  std::optional<DmaBuf> dmaBuf{};
  int gpu = 0;  // which GPU holds it; the transport finds that out itself
};

// Registered memory. It may be used on every comm of the transport that made it.
class Registration : public Interface {};

struct Extent {
  std::byte* data = nullptr;
  size_t bytes = 0;
  Registration* registration = nullptr;
};

class Request : public Interface {
 public:
  // Makes progress. Once `done`, `sizes` (if not null) holds the bytes moved, one entry per buffer, and the request is
  // gone. A failed request has let go of its buffers; it repeats its error until its comm closes.
  // After a fault, a NIC may read the registered source of a finished send until deregistration. That data is
  // discarded.
  virtual Status test(bool& done, int* sizes) = 0;
};

// What every kind of comm can do.
class BasicComm : public Interface {
 public:
  virtual Status registerMemory(const Memory& memory, Registration*& registration) = 0;
  // Fails the unfinished requests that use this registration, and this comm's that lie in its range and have none.
  // On return the memory may be freed, unless another registration covers it.
  virtual void deregisterMemory(Registration* registration) = 0;
  // Drops unfinished requests and destroys the comm. What was reported as sent is still delivered: see Delivering.
  virtual void close() = 0;
};

class Comm : public BasicComm {
 public:
  // For a layer that runs many comms and judges their failures itself. From now on, a test only looks, and leaves
  // progress to Transport::progress; and the end of the connection is not logged, but kept for lastError.
  virtual void makePassive() = 0;
  [[nodiscard]] virtual bool hasEnded() = 0;
  [[nodiscard]] virtual Error lastError() = 0;
};

struct SendBuffer {
  const std::byte* data = nullptr;
  size_t bytes = 0;
  int tag = 0;
  Registration* registration = nullptr;
};

struct ReceiveBuffer {
  std::byte* data = nullptr;
  size_t bytes = 0;
  int tag = 0;
  Registration* registration = nullptr;
  bool polled = false;  // a GPU reads it while it fills; false may also mean that the caller does not say
};

// Messages meet buffers first in, first out, per comm and tag. A null request means "full, try again".
class SendComm : public Comm {
 public:
  virtual Status send(const SendBuffer& buffer, Request*& request) = 0;
};

class RecvComm : public Comm {
 public:
  virtual Status receive(std::span<const ReceiveBuffer> group, Request*& request) = 0;
  // Makes what this transport's finished receives wrote visible to the GPUs that hold these buffers, of which only the
  // registrations matter. Here a null request means "finished".
  virtual Status flush(std::span<const ReceiveBuffer> buffers, Request*& request) = 0;
  // Whether the other end has been closed, as opposed to lost, and has withdrawn no message.
  [[nodiscard]] virtual bool senderHasClosed() = 0;
};

// Takes any number of connections. Comms that it gave out do not depend on it.
class Listener : public Interface {
 public:
  // Stores null until a peer's connect has returned its comm.
  virtual Status accept(RecvComm*& comm) = 0;
  virtual void close() = 0;
};

// In order of how soon the next progressInBackground is due.
enum class Activity : uint8_t {
  Idle,               // nothing moved
  CallersArePolling,  // callers are driving the transport themselves
  Moved,              // something moved; more may follow at once
};

// What has work that must go on while nobody calls.
class Progressable : public Interface {
 public:
  // Due at least every 10 ms.
  virtual Activity progressInBackground() = 0;
};

// In order of how much reason there is to wait.
enum class Delivery : uint8_t {
  Done,      // nothing is left that is worth waiting for
  Stalled,   // a peer is slow to confirm; wait, unless the process is aborting
  UnderWay,  // wait
};

// What may hold data that its closed comms have reported as sent. That is lost if the process ends too soon.
class Delivering : public Progressable {
 public:
  // Makes progress. Warns of data that it gives up on.
  virtual Delivery delivery() = 0;
  // Whether some comm has requests that nobody tests any more, which is how an abort looks before that comm closes.
  virtual bool hasUntendedRequests() = 0;
  // The caller stops waiting because of such requests, though `delivery` is not Done. They may be no abort after all.
  virtual void warnOfUndelivered() = 0;
  // From now on, `delivery` counts the open comms as closed.
  virtual void prepareToExit() = 0;
};

class Transport : public Delivering {
 public:
  virtual Status listen(Owner owner, Handle& handle, Listener*& listener) = 0;
  // Stores null until connected; call again with an equal handle.
  virtual Status connect(Owner owner, const Handle& handle, SendComm*& comm) = 0;
  // Closes the listeners, half-made connections and flushes that `owner` left behind.
  virtual void release(Owner owner) = 0;

  // As on a comm, for a caller whose comms come and go. Deregistering fails the requests that use the registration.
  virtual Status registerMemory(const Memory& memory, Registration*& registration) = 0;
  virtual void deregisterMemory(Registration* registration) = 0;
  virtual Status flush(Owner owner, std::span<const ReceiveBuffer> buffers, Request*& request) = 0;

  // Drives the network, as a test does. Returns whether anything moved.
  virtual bool progress() = 0;
  // The same for a thread that spins even without work, and so leaves it to any other thread that polls.
  virtual void progressInTurn() = 0;
  // Grows whenever a receive of a passive comm ends, so that many of them need not be tested in vain. It takes no lock.
  [[nodiscard]] virtual uint64_t passiveReceivesEnded() const = 0;
  // Whether living peers have acknowledged everything sent to them.
  virtual bool drained() = 0;
  // Whether any listener or comm is still open.
  virtual bool inUse() = 0;
  // Fills in all but the device's index and name.
  virtual void measure(stats::DeviceSnapshot& into) = 0;
};

}  // namespace weft
