// One device's link layer: it makes peers, polls the network, routes what arrives and keeps the time.
// It owns no thread and no lock.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/id_table.h"
#include "link/bootstrap/listen_handle.h"
#include "link/device.h"
#include "link/peer.h"

namespace weft::link {

class Client : public Interface {
 public:
  virtual std::unique_ptr<Session> openSession(Peer& peer) = 0;
  // A remote write has landed.
  virtual void onImmediate(uint32_t immediate, size_t nic) = 0;
  // Someone who holds this listener's handle had to be turned away.
  virtual void onTurnedAway(uint64_t listener, const Error& error) = 0;
};

class ProgressEngine final : private PacketSink {
 public:
  ProgressEngine(const Setup& setup, bool failover, Client& client);
  ~ProgressEngine() override;

  Result<void> open(std::string_view protocol);
  // Ends every session. The hub is of no use afterwards.
  void shutDown();

  [[nodiscard]] Device& device() { return device_; }
  [[nodiscard]] const Device& device() const { return device_; }
  [[nodiscard]] Handle handleFor(uint64_t listener) const;
  // The peer behind an invitation. If it is new, it is being dialled.
  Result<Peer*> reach(const ListenHandle& target);

  // Returns whether anything moved, heartbeats aside.
  [[gnu::flatten]] bool poll();
  // An allocation has failed in the middle of some step, which may have lost a message or a completion. So every peer
  // fails, and with it every request that might otherwise wait for ever.
  [[gnu::cold, gnu::noinline]] void onOutOfMemory() noexcept;
  // The bootstrap channel is otherwise read only at each tick.
  void pollBootstrap();
  [[nodiscard]] bool drained() const;
  void measure(stats::Device& into) const;

 private:
  static constexpr size_t kBatch = 64;

  [[gnu::flatten]] void onPacket(std::span<const std::byte> packet) override;
  template <class Step>
  void guarded(Step step);
  bool pollDomain(fabric::Domain& domain);
  [[gnu::noinline]] void tick();
  [[gnu::noinline]] void flushAwake();
  [[gnu::noinline]] void serviceAwake();
  void onHello(fabric::SocketId socket, std::span<const std::byte> message);
  void turnAway(fabric::SocketId socket, Reply::Verdict verdict);
  [[nodiscard]] Peer* findLiving(uint64_t remoteDevice) const;
  Result<Peer*> addPeer(uint64_t remoteDevice);
  void remove(Peer& peer);

  Client& client_;
  Device device_;
  std::vector<fabric::Domain*> domains_;
  std::array<fabric::Completion, kBatch> completions_;
  Time nextTickAt_{};
  size_t events_ = 0;  // since the last poll

  base::List<PeerBase> awake_;
  base::IdTable<Peer> byToken_;
  std::unordered_map<uint64_t, Peer*> byDevice_;
  std::vector<std::unique_ptr<Peer>> peers_;
  uint64_t generation_ = 0;
  // Of the peers that are gone.
  stats::Traffic pastTraffic_;
  stats::RailCounters pastRails_;
};

}  // namespace weft::link
