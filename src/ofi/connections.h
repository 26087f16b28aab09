// The connections of one port, on a provider that has only connected endpoints (FI_EP_MSG), as verbs does.
//
// libfabric's own layer for this, rxm, goes on using a connection that it has freed if a completion is unread when
// the connection ends (1.17 to 2.6). Fences end connections under traffic, so Weft keeps them itself.
//
// A connection carries the posts of the port that dialled it, so two ports never race to make the same one.
#pragma once

#include <rdma/fi_endpoint.h>
#include <rdma/fi_eq.h>

#include <array>
#include <chrono>
#include <deque>
#include <map>
#include <span>

#include "fabric/fabric.h"
#include "ofi/engine.h"

namespace weft::ofi {

// Each has a receive queue that all its connections share. Messages land in the caller's buffers. Bulk transfers use
// up receives too, but those are the port's own.
enum class Purpose : uint8_t { Messages, Bulk };

struct Connection final : Poster, fabric::Operation {
  using Clock = std::chrono::steady_clock;

  // It stands for its own copied sends, of which only a failure matters.
  void complete(const fabric::Completion& /*completion*/) override {}
  [[nodiscard]] bool isUsable() const { return isUp && !sawError; }

  Fid<fid_ep> handle;  // null while it is closed
  uint64_t name = 0;   // random, and the same at both ends
  Purpose purpose{};
  const fabric::Address* stillToCall = nullptr;  // while libfabric looks for the way there
  bool isUp = false;
  Clock::time_point redialAt{};
};

// Sends a message of up to inject_size bytes. Unlike fi_inject, it counts towards the engine's room, and a failure
// marks the connection.
fabric::PostResult sendCopy(Engine& engine, Connection& connection, void* data, size_t bytes);

class ConnectionWatcher : public Interface {
 public:
  // Comes before a connection for bulk is made. If it fails, so does the connection, with this libfabric code.
  virtual int prepareForBulk() = 0;
  // All posts on it have completed by now. An accepted connection is destroyed next.
  virtual void onClosed(const Connection& connection) = 0;
};

class Connections {
 public:
  static constexpr size_t kReceivesPerQueue = 1024;

  // What is passed by reference outlives this.
  Connections(Engine& engine, const Offer& offer, const OfferedNic& nic, ConnectionWatcher& watcher);
  Result<void> listen(std::span<const fabric::Address> retired);
  // The fence. Receives that are still posted get no completion.
  void closeAll();

  [[nodiscard]] const fabric::Address& address() const { return listener_.address; }
  // Null after closeAll.
  [[nodiscard]] fid_ep* receiveQueue(Purpose purpose) const { return queues_[static_cast<size_t>(purpose)].get(); }

  Result<fabric::PeerAddr> insertAddress(const fabric::Address& remote);
  // The route's connection if it is up, and otherwise what to tell the caller. It is dialled when first asked for,
  // and again after it has broken.
  tl::expected<Connection*, fabric::PostResult> reach(fabric::PeerAddr route, Purpose purpose);
  // Null if there is none of that name that works.
  Connection* accepted(uint64_t name);

  // Accepts, and closes what has broken. Mostly it returns at once, since looking costs a system call.
  void attend();

 private:
  struct Listener {
    Fid<fid_pep> handle;
    fabric::Address address;
  };
  struct Destination {
    fabric::Address address;
    std::array<Connection, 2> byPurpose;
  };

  Result<Listener> openListener();
  int openEndpoint(Connection& connection, fi_info& info, Purpose purpose);
  int dial(Connection& connection, const fabric::Address& address, Purpose purpose);
  int call(Connection& connection);
  bool readEvent();
  void accept(fi_info& request, std::span<const std::byte> hello);
  void close(Connection& connection);
  template <class Visit>
  void forEachOpen(Visit visit);

  Engine& engine_;
  const Library& library_;
  const OfferedNic& nic_;
  ConnectionWatcher& watcher_;
  Info info_;
  Connection::Clock::time_point attendAt_{};

  Fid<fid_eq> events_;
  std::array<Fid<fid_ep>, 2> queues_;
  Listener listener_;
  std::deque<Destination> destinations_;  // a route is an index
  std::map<uint64_t, Connection> accepted_;
};

}  // namespace weft::ofi
