// The connections behind one MsgEndpoint, on a provider that has only connected endpoints (FI_EP_MSG), such as verbs.
//
// libfabric's rxm layer does this job too, but (1.17 to 2.6) uses a freed connection if a completion is unread when the
// connection ends. A fence ends connections under traffic, so Weft manages them itself.
//
// Transfers on a connection are started only by the side that connected, so two peers never race to make the same one.
#pragma once

#include <rdma/fi_endpoint.h>
#include <rdma/fi_eq.h>

#include <array>
#include <chrono>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "base/backoff.h"
#include "fabric/fabric.h"
#include "ofi/address_table.h"
#include "ofi/completion_queue.h"

namespace weft::ofi {

// What a connection carries. All connections of one purpose share a receive queue. That for Messages holds the caller's
// buffers; that for Bulk holds MsgEndpoint's own, for immediate data and rendezvous headers.
enum class Purpose : uint8_t { Messages, Bulk };

struct Connection final : OpOwner, fabric::Operation {
  static constexpr std::chrono::milliseconds kReconnectPause{10};

  // The connection is the Operation of its posts that no caller waits for. A failure sets `sawError`.
  void complete(const fabric::Completion& /*completion*/) override { awaitsProbe = false; }
  [[nodiscard]] bool isUsable() const { return isUp && !sawError; }

  Fid<fid_ep> handle;  // null while it is closed
  uint64_t id = 0;     // random, and the same at both ends
  Purpose purpose{};
  const fabric::Address* connectingTo = nullptr;  // set while fi_connect must be retried; see startConnecting
  bool isUp = false;
  bool isEstablished = false;  // an accepted one is up before that, since its first message can overtake the event
  bool awaitsProbe = false;
  base::Backoff reconnect{kReconnectPause, kReconnectPause};
};

// Sends a message of up to inject_size bytes, whose buffer is free on return. Unlike fi_inject, it counts towards
// CompletionQueue::hasRoom, and a failure sets the connection's `sawError`.
fabric::PostResult sendCopy(CompletionQueue& cq, Connection& connection, void* data, size_t bytes);

class ConnectionObserver : public Interface {
 public:
  // Called before each Bulk connection is made. Returns a libfabric code; an error fails the connection.
  virtual int prepareForBulk() = 0;
  // All posts on the connection have completed by now. If it was an accepted one, it is destroyed next.
  virtual void onClosed(const Connection& connection) = 0;
};

class Connections {
 public:
  static constexpr size_t kReceivesPerQueue = 1024;

  // The arguments must outlive this object.
  Connections(CompletionQueue& cq, const ProviderInfo& provider, const NicInfo& nic, ConnectionObserver& observer);
  Result<void> listen(std::span<const fabric::Address> retired);
  // The fence: closes the listener, all connections and the receive queues. Receives still posted get no completion.
  void closeAll();

  [[nodiscard]] const fabric::Address& address() const { return listener_.address; }
  // Null after closeAll.
  [[nodiscard]] fid_ep* receiveQueue(Purpose purpose) const { return queues_[static_cast<size_t>(purpose)].get(); }

  Result<fabric::PeerAddr> insertAddress(const fabric::Address& remote);
  // Its connections close after a grace period, since closing them now would lose unsent data.
  void removeAddress(fabric::PeerAddr peer);
  // The connection to that peer if it can take a post, or else Busy or Failed. Connects on first use, and again after
  // the connection has broken.
  tl::expected<Connection*, fabric::PostResult> connectionTo(fabric::PeerAddr peer, Purpose purpose);
  // Like that for Purpose::Bulk, but the peer's bulk connections take turns. A network that hashes flows gives each a
  // path of its own. Further ones are made while large posts come, and no post waits for them.
  tl::expected<Connection*, fabric::PostResult> bulkConnectionInTurn(fabric::PeerAddr peer, size_t bytes);
  [[nodiscard]] bool hasRoomFor(const Connection& connection, size_t posts) const {
    return connection.pendingPosts + posts <= info_->tx_attr->size;
  }
  // On return it reads no buffer, and its posts have completed. It connects again when it is next needed.
  void close(Connection& connection);
  // The accepted connection with this id, or null if there is no usable one.
  Connection* accepted(uint64_t id);

  // Handles connection events and closes broken and unused connections. Rate-limited, since reading events costs a
  // system call.
  void progress();

 private:
  struct Listener {
    Fid<fid_pep> handle;
    fabric::Address address;
  };
  struct Destination {
    Destination(const fabric::Address& remote, size_t bulkConnections);

    fabric::Address address;
    std::vector<Connection> connections;  // one for messages, then those for bulk
    size_t lastInUse = static_cast<size_t>(Purpose::Bulk);
    size_t turn = lastInUse;
  };

  Result<Listener> openListener();
  int openEndpoint(Connection& connection, fi_info& info, Purpose purpose);
  int connectIfDue(Connection& connection, const fabric::Address& address, Purpose purpose);
  int startConnecting(Connection& connection, const fabric::Address& address, Purpose purpose);
  int tryConnect(Connection& connection);
  bool readEvent();
  void accept(fi_info& request, std::span<const std::byte> connectData);
  void freeDestination(fabric::PeerAddr peer);
  void sweep(base::Backoff::Time now);
  void probeAccepted();
  template <class Visit>
  void forEachOpen(Visit visit);

  CompletionQueue& cq_;
  const Library& library_;
  const NicInfo& nic_;
  ConnectionObserver& observer_;
  Info info_;
  size_t bulkConnections_;
  base::Backoff::Time nextEventPoll_{};
  base::Backoff::Time nextSweep_{};
  base::Backoff::Time probeInterval_;
  base::Backoff::Time nextProbe_{};

  Fid<fid_eq> events_;
  std::array<Fid<fid_ep>, 2> queues_;
  Listener listener_;
  AddressTable addresses_;
  std::vector<std::unique_ptr<Destination>> destinations_;  // indexed by PeerAddr; null where that is free
  std::map<uint64_t, Connection> accepted_;
};

}  // namespace weft::ofi
