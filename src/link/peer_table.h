// A device's peers. One is made when we connect to a new device or a new device sends its Hello, and removed once it
// has failed.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "base/id_table.h"
#include "link/peer.h"
#include "stats/snapshot.h"

namespace weft::link {

// The layer above, as far as it is not concerned with one peer.
class DeviceClient : public Interface {
 public:
  // Gives a new peer a client for each Addressee.
  virtual void addClients(Peer& peer) = 0;
  // A device that holds this listener's handle cannot work with ours.
  virtual void onMismatch(uint64_t listener, const Error& error) = 0;
};

class PeerTable {
 public:
  PeerTable(DeviceState& device, DeviceClient& client) : device_(device), client_(client) {}

  [[nodiscard]] std::span<const std::unique_ptr<Peer>> all() const { return peers_; }
  [[nodiscard]] Peer* find(uint64_t cookie) const { return byCookie_.find(cookie); }
  // The peer that the handle names. If it is new, the handshake starts.
  Result<Peer*> connect(const ListenHandle& target);
  void onBootstrapEvent(const fabric::BootstrapEvent& event);
  void remove(Peer& peer);
  void measure(stats::DeviceSnapshot& into) const;

 private:
  void rememberAsLost(const Peer& peer) noexcept;
  void onHello(fabric::SocketId socket, std::span<const std::byte> message);
  void reject(fabric::SocketId socket, HelloReply::Outcome outcome);
  [[nodiscard]] Peer* findLiving(uint64_t remoteDevice) const;
  Result<Peer*> add(uint64_t remoteDevice);

  DeviceState& device_;
  DeviceClient& client_;
  base::IdTable<Peer> byCookie_;
  std::unordered_map<uint64_t, Peer*> byDevice_;
  std::vector<std::unique_ptr<Peer>> peers_;
  uint64_t generation_ = 0;
  // The sums over all removed peers.
  stats::Traffic pastTraffic_;
  stats::RailCounters pastRails_;
  stats::WireVector<stats::LostPeer> lost_;
};

}  // namespace weft::link
