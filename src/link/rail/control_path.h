#pragma once

#include <array>
#include <memory>
#include <optional>

#include "link/control_endpoint.h"
#include "link/rail/send_line.h"

namespace weft::link {

// A path has one place in the SendLine for each of these, so that none crowds out another.
enum class PacketKind : uint8_t { Channel, Heartbeat, Probe };

// How control packets travel on one rail: from an endpoint of ours to the peer's control endpoint.
class ControlPath {
 public:
  ControlPath() = default;
  ControlPath(const ControlPath&) = delete;
  ControlPath& operator=(const ControlPath&) = delete;
  ~ControlPath() { close(); }

  // With `checksumRail`, packets carry checksums and name that rail. `line` is null unless peers share the send queue.
  // Packets that wait in it stay there.
  Result<void> open(std::shared_ptr<TxEndpoint> tx, const fabric::Address& target, std::optional<uint8_t> checksumRail,
                    SendLine* line);
  void close();
  void dropWaitingPackets();
  void markGone() const {
    if (tx_) tx_->endpoint->markGone(peerAddr_);
  }

  // If not, `send` would fail without trying.
  [[nodiscard]] bool canSend(PacketKind kind, Time now) const {
    if (backoff_.failures() > 0 && (line_ == nullptr || isPaused_) && !backoff_.due(now)) return false;
    return tx_ && places_[static_cast<size_t>(kind)].packet == nullptr;
  }
  // False if neither the endpoint nor the line took the packet.
  bool send(PacketKind kind, Packet& packet, Time now) { return post(kind, packet, false, now); }
  // For heartbeats on a dead rail, which never complete, and would fill a send queue that other peers need.
  bool sendUnlessOneIsPending(Packet& packet, Time now);
  [[nodiscard]] const TxEndpoint* tx() const { return tx_.get(); }
  [[nodiscard]] const base::Backoff& backoff() const { return backoff_; }
  // When the endpoint first took a packet on this path.
  [[nodiscard]] std::optional<Time> connectedAt() const { return connectedAt_; }

 private:
  friend class SendLine;

  bool post(PacketKind kind, Packet& packet, bool isForADeadRail, Time now);
  fabric::PostResult submit(Packet& packet, bool isForADeadRail, Time now);
  [[gnu::noinline]] void joinLine(PacketKind kind, Packet& packet, bool isForADeadRail);
  // True if the packet waits no more.
  bool offer(WaitingPacket& waiting, Time now);
  bool pausesAfterRefusing(const WaitingPacket& waiting, Time now);
  void leaveEndpoint();

  std::shared_ptr<TxEndpoint> tx_;
  fabric::PeerAddr peerAddr_ = 0;
  std::optional<uint8_t> checksumRail_;
  SendLine* line_ = nullptr;
  base::Backoff backoff_ = kPostBackoff;
  bool isPaused_ = false;         // with a line, the back-off holds only then
  Packet* lastPacket_ = nullptr;  // we hold it, so a second holder means that its send is still pending
  std::optional<Time> connectedAt_;
  std::array<WaitingPacket, 3> places_;  // by PacketKind
};

}  // namespace weft::link
