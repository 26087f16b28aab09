// The control channel to one peer: every message arrives once and in order, over whichever rail works.
//
// Packets are numbered and kept until acknowledged. Acknowledgements ride on other packets, so a message that is
// answered costs one send. Where a send is a system call, packets that wait together leave as one Bundle.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/list.h"
#include "link/rail/rails.h"

namespace weft::link {

class ControlChannel {
 public:
  ControlChannel(DeviceState& device, PeerBase& peer, Rails& rails) : device_(device), peer_(peer), rails_(rails) {}
  ControlChannel(const ControlChannel&) = delete;
  ControlChannel& operator=(const ControlChannel&) = delete;
  ~ControlChannel();

  // Messages queue up until this has been called and the rails are ready.
  void open(uint64_t remoteCookie) { remoteCookie_ = remoteCookie; }

  // ---- Sending. These are described at Peer, which offers them to its clients.

  template <class Message>
  bool send(const Message& message, std::span<const std::byte> payload = {}, bool mayWait = false) {
    return !peer_.failed() && enqueue(encodePacket(device_.packets, {}, message, payload), mayWait);
  }
  // Posts what waits, as far as the window and the rail allow.
  void postQueued();
  // The same at a poll. While bulk data is under way, further polls and further short messages will follow soon, so
  // those that wait may wait some more, and share a system call.
  void postAtPoll(bool isBulkUnderWay);
  void postThrough(uint64_t sequence) {
    if (firstUnsent_ != nullptr && firstUnsent_->sequence <= sequence) postQueued();
  }
  [[nodiscard]] uint64_t latestSequence() const { return latestSequence_; }
  [[nodiscard]] bool isAcknowledged(uint64_t sequence) const { return sequence <= acknowledged_; }
  [[nodiscard]] bool allAcknowledged() const { return unacknowledged_.empty(); }
  [[nodiscard]] bool hasUnsent() const { return firstUnsent_ != nullptr; }
  [[nodiscard]] bool isFull() const { return queuedBytes_ >= kWindowBytes; }
  // For how long packets have been queued without any of them being acknowledged.
  [[nodiscard]] Time stalledFor() const;
  void onAcknowledged(uint64_t sequence);
  void onRailsLost(RailMask rails);

  // ---- Receiving.

  // True if this message is the next in order. One that is early is copied and held back; a repeated one is dropped.
  bool accept(uint64_t sequence, std::span<const std::byte> message);
  // The held-back message that is next in order now, if any. The caller releases it.
  Packet* takeHeldBack() {
    if (heldBack_.empty() || heldBack_.front()->sequence != received_ + 1) return nullptr;
    ++received_;
    return heldBack_.popFront();
  }
  [[nodiscard]] bool owesAcknowledgement() const { return owedPackets_ > 0; }
  [[nodiscard]] bool isAcknowledgementDue() const { return acknowledgementDue_; }
  void acknowledgeSoon() {
    acknowledgementDue_ = true;
    peer_.wake();
  }
  // For a packet that is neither acknowledged nor sent again.
  [[nodiscard]] PacketHeader unsequencedHeader() const { return {remoteCookie_, 0, received_}; }

  void tick();
  void service(bool isBulkUnderWay);

 private:
  // The window bounds what a receiver may have to hold back, and how long a heartbeat can queue behind data.
  static constexpr uint64_t kWindowPackets = 256;
  static constexpr size_t kWindowBytes = size_t{2} << 20;

  [[gnu::flatten]] bool enqueue(Packet* packet, bool mayWait);
  [[nodiscard]] bool windowAdmits(const Packet& packet, size_t bytesAhead) const;
  // These two return how many packets have left.
  size_t postAlone(ControlPath& path);
  [[gnu::noinline]] size_t postBundle(ControlPath& path);
  void retransmitAll();
  void sendAcknowledgement();
  void noteAcknowledgementSent();
  [[gnu::noinline]] void holdBack(uint64_t sequence, std::span<const std::byte> message);
  [[gnu::cold, gnu::noinline]] void onOutOfPackets() noexcept;

  DeviceState& device_;
  PeerBase& peer_;
  Rails& rails_;
  uint64_t remoteCookie_ = 0;

  base::List<Packet> unacknowledged_;
  Packet* firstUnsent_ = nullptr;  // in that list; those before it are in flight
  uint64_t latestSequence_ = 0;
  uint64_t acknowledged_ = 0;
  uint64_t lastLost_ = 0;
  Time progressAt_{};
  Time gatherUntil_{};
  size_t queuedBytes_ = 0;
  size_t bytesInFlight_ = 0;

  base::List<Packet> heldBack_;  // by sequence number
  uint64_t received_ = 0;
  size_t owedPackets_ = 0;  // received since we last acknowledged
  size_t owedBytes_ = 0;
  bool acknowledgementDue_ = false;
};

}  // namespace weft::link
