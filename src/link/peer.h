// Another device, or this one, as the link layer knows it. All comms to it share its rails, channel and lanes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "link/bootstrap/connection.h"
#include "link/bootstrap/listen_handle.h"
#include "link/control/control_channel.h"
#include "link/device.h"
#include "link/lane/in_lanes.h"
#include "link/lane/out_lanes.h"
#include "link/rail/rails.h"

namespace weft::link {

// The layer above's state for one peer.
class Session : public MessageSink {
 public:
  virtual void tick() = 0;
  // Follows each tick, and each poll in which the peer was woken.
  virtual void service() = 0;
  // The session is destroyed next. This must not allocate.
  virtual void onFailed(Error error) = 0;
  virtual void measure(stats::Peer& into) const = 0;
};

class Peer final : public PeerBase, private MessageSink {
 public:
  Peer(Device& device, base::List<PeerBase>& awake, uint64_t remoteDevice, uint64_t token, uint64_t generation);

  // ---- For the layer above.

  [[nodiscard]] Device& device() const { return device_; }
  [[nodiscard]] Session& session() const { return *session_; }
  [[nodiscard]] Rails& rails() { return rails_; }
  [[nodiscard]] ControlChannel& channel() { return channel_; }
  [[nodiscard]] OutLanes& outLanes() { return outLanes_; }
  [[nodiscard]] InLanes& inLanes() { return inLanes_; }
  [[nodiscard]] stats::Traffic& traffic() { return traffic_; }
  // A peer that is not in use is not watched, and its silence is no fault.
  void setInUse(bool inUse) { inUse_ = inUse; }
  // Its port refuses connections. That becomes a failure unless its rails show life.
  [[nodiscard]] bool seemsGone() const { return refusal_.has_value(); }
  // The listener for whose sake the peer dialled us, or zero. It is owed an error if the peer fails.
  [[nodiscard]] uint64_t soughtListener() const { return soughtListener_; }
  void forgetSoughtListener() { soughtListener_ = 0; }

  // ---- For the hub.

  [[nodiscard]] uint64_t remoteDevice() const { return remoteDevice_; }
  [[nodiscard]] const PeerInfo& ownInfo() const { return ownInfo_; }
  [[nodiscard]] const PeerInfo* remoteInfo() const { return remoteInfo_ ? &*remoteInfo_ : nullptr; }
  [[nodiscard]] bool drained() const { return channel_.drained() || failed() || seemsGone(); }
  [[nodiscard]] Watch watch() const;
  [[nodiscard]] bool mayPark() const;
  void measure(stats::Peer& into) const;
  void addTo(stats::Traffic& traffic, stats::RailCounters& allRails);

  void attach(std::unique_ptr<Session> session) { session_ = std::move(session); }
  void dial(const ListenHandle& target);
  void onHello(fabric::SocketId socket, const PeerInfo& info, uint64_t listener);
  void onBootstrapEvent(const fabric::BootstrapEvent& event);
  void onPacket(const PacketHeader& header, std::span<const std::byte> body);
  void onForgotten();
  void tick();
  void service();
  // For a peer that has failed: makes every buffer safe and tells the session.
  void tearDown();

 private:
  // The peer's port refused us while its rails were at this round.
  struct Refusal {
    Time believedAt;
    uint64_t round;
  };

  bool onMessage(uint8_t type, base::Reader& reader) override;
  [[gnu::noinline]] void onLoosePacket(std::span<const std::byte> body);
  [[gnu::noinline]] bool onLaneMessage(uint8_t type, base::Reader& reader);
  void identify(const std::string& host, const IpAddresses& addresses, uint16_t port);
  void learn(const PeerInfo& info);
  void onReply(fabric::SocketId socket, std::span<const std::byte> message);
  void onRefused(fabric::SocketId socket);
  void failAsRefused(bool onLoopback);
  void checkRefusal();
  void checkSilence();
  [[nodiscard]] std::string explainSilence() const;

  Device& device_;
  uint64_t remoteDevice_;
  PeerInfo ownInfo_;
  std::optional<PeerInfo> remoteInfo_;
  std::string host_;
  std::string address_;
  stats::Traffic traffic_;
  Time createdAt_;
  Time busyAt_{};
  uint64_t soughtListener_ = 0;
  bool inUse_ = false;
  std::optional<Refusal> refusal_;
  bool gone_ = false;
  bool silenceReported_ = false;

  BootstrapConnection bootstrap_;
  Rails rails_;
  ControlChannel channel_;
  OutLanes outLanes_;
  InLanes inLanes_;
  std::unique_ptr<Session> session_;
};

Error dialectMismatch(const PeerInfo& ours, const PeerInfo& theirs);

}  // namespace weft::link
