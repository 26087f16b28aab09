// Another device, or this one, as the link layer knows it. All comms to it share its rails, channel and lanes.
// The public part is all that upper layers see of it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include "fabric/mr_cache.h"
#include "link/control/control_channel.h"
#include "link/handshake.h"
#include "link/lane/in_lanes.h"
#include "link/lane/out_lanes.h"
#include "link/liveness.h"
#include "link/peer_base.h"

namespace weft::link {

class Peer final : public PeerBase {
 public:
  Peer(DeviceState& device, PeerInfo own, uint64_t remoteDevice);

  // The client gets the messages for that addressee, and lives as long as the peer.
  template <class Client, class... Args>
  Client& addClient(Addressee addressee, Args&&... arguments) {
    std::unique_ptr<PeerClient>& client = clients_[static_cast<size_t>(addressee)];
    client = std::make_unique<Client>(*this, std::forward<Args>(arguments)...);
    return static_cast<Client&>(*client);
  }
  [[nodiscard]] PeerClient& client(Addressee addressee) const { return *clients_[static_cast<size_t>(addressee)]; }

  // ---- Control messages. Each is copied, gets the next sequence number, and arrives once and in order.

  // False if the peer has failed, perhaps by this very call.
  template <class Message>
  bool send(const Message& message, std::span<const std::byte> payload = {}) {
    return channel_.send(message, payload);
  }
  // The same, but the message may wait for a poll, to share a system call with later ones.
  template <class Message>
  bool sendSoon(const Message& message, std::span<const std::byte> payload = {}) {
    return channel_.send(message, payload, true);
  }
  // Ends that wait, if it is for this message or an earlier one.
  void postThrough(uint64_t sequence) { channel_.postThrough(sequence); }
  [[nodiscard]] uint64_t latestSequence() const { return channel_.latestSequence(); }
  [[nodiscard]] bool isAcknowledged(uint64_t sequence) const { return channel_.isAcknowledged(sequence); }
  // Whether as much is queued as an exiting process can expect to deliver. The peer is woken when that ends.
  [[nodiscard]] bool isChannelFull() const { return channel_.isFull(); }
  // For a message whose sender is waiting: acknowledges it at the end of this poll, not at the next tick.
  void acknowledgeSoon() { channel_.acknowledgeSoon(); }

  // ---- Bulk data.

  [[nodiscard]] OutLanes& outLanes() { return outLanes_; }
  [[nodiscard]] InLanes& inLanes() { return inLanes_; }
  // Makes a source buffer safe to free: on return, the provider reads it no more. `pendingOn` names the open lanes that
  // have posts from it pending, and these are dropped. Posts on lanes that were dropped earlier need not be named.
  // If the traits say closesLate, the provider may go on reading it for as long as ProgressEngine::holds says so.
  void releaseSource(const fabric::LocalBuffer& source, LaneMask pendingOn = {});

  // ---- Its health.

  [[nodiscard]] bool seemsGone() const { return liveness_.seemsGone(); }
  // For how long heartbeats have gone unanswered, and for how long data has waited without any of it arriving.
  [[nodiscard]] Time silence() const { return rails_.heartbeats().silence(); }
  [[nodiscard]] Time stalledFor() const { return std::max(channel_.stalledFor(), outLanes_.stalledFor()); }
  // When we sent the latest heartbeat that the peer has echoed.
  [[nodiscard]] Time heardUpTo() const { return rails_.heartbeats().monitor().heardUpTo(); }
  // The listener that the peer's Hello named, or zero. If the peer fails before it connects, accept reports that there.
  [[nodiscard]] uint64_t soughtListener() const { return soughtListener_; }
  void forgetSoughtListener() { soughtListener_ = 0; }
  [[nodiscard]] stats::Traffic& traffic() { return traffic_; }

  // ---- Its device.

  [[nodiscard]] const fabric::Traits& traits() const { return device_.traits; }
  [[nodiscard]] size_t localNics() const { return device_.nics.size(); }
  [[nodiscard]] RunTimeClock& clock() const { return device_.clock; }
  [[nodiscard]] PollEpoch& pollEpoch() const { return device_.pollEpoch; }

 private:
  friend class PeerTable;
  friend class ProgressEngine;

  void onHello(fabric::SocketId socket, const PeerInfo& info, uint64_t listener);
  void onBootstrapEvent(const fabric::BootstrapEvent& event);
  void openIfKnown();

  // Returns false for a routine heartbeat.
  bool onPacket(const PacketHeader& header, std::span<const std::byte> body);
  [[gnu::cold, gnu::noinline]] void onDamagedPacket(size_t rail, size_t nic);
  [[gnu::noinline]] bool onUnsequenced(std::span<const std::byte> body);
  void onSequenced(uint64_t sequence, std::span<const std::byte> message);
  void dispatch(std::span<const std::byte> message);
  [[gnu::noinline]] void dispatchHeldBack(Packet& packet);
  [[gnu::noinline]] bool onLaneMessage(uint8_t type, base::Reader& reader);
  [[gnu::cold, gnu::noinline]] void onBadMessage(uint8_t type);

  [[nodiscard]] HeartbeatRate heartbeatRate() const;
  [[nodiscard]] bool mayPark() const;
  [[nodiscard]] bool drained() const;
  void tick();
  [[gnu::noinline]] void onNewsOfRails();
  void onControlEndpointReplaced(size_t nic);
  void onCarrierChanged();
  void prepareForAbort();
  void postWaitingMessages() { channel_.postAtPoll(outLanes_.busy()); }
  void service();
  // For a peer that has failed: tells its clients, and makes every buffer safe.
  void tearDown();
  [[nodiscard]] bool isDueForTearDown() const;
  void measure(stats::Peer& into) const;
  void addTo(stats::Traffic& traffic, stats::RailCounters& allRails);

  stats::Traffic traffic_;
  Time busyAt_{};
  uint64_t soughtListener_ = 0;
  bool isPreparedForAbort_ = false;  // in this outage

  BootstrapConnection bootstrap_;
  Rails rails_{device_, *this};
  Liveness liveness_{device_, *this, bootstrap_, rails_};
  Handshake handshake_;
  ControlChannel channel_{device_, *this, rails_};
  OutLanes outLanes_;
  InLanes inLanes_;
};

}  // namespace weft::link
