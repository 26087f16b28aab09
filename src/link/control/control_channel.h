// The control channel to one peer: every message arrives once and in order, over whichever rail works.
//
// Packets are numbered and kept until acknowledged. Acknowledgements ride on other packets, so a message that is
// answered costs one send. Where a send is a system call, packets that wait together leave as one bundle.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/list.h"
#include "link/device.h"
#include "link/rail/rails.h"

namespace weft::link {

class MessageSink : public Interface {
 public:
  // False if the message makes no sense.
  virtual bool onMessage(uint8_t type, base::Reader& reader) = 0;
};

class ControlChannel {
 public:
  ControlChannel(Device& device, PeerBase& peer, Rails& rails) : device_(device), peer_(peer), rails_(rails) {}
  ControlChannel(const ControlChannel&) = delete;
  ControlChannel& operator=(const ControlChannel&) = delete;
  ~ControlChannel();

  // Messages queue up until the peer's token is known and its rails have settled.
  void open(uint64_t remoteToken) { remoteToken_ = remoteToken; }

  // Copies the message. False if the peer has failed, perhaps by this very call.
  template <class Message>
  bool send(const Message& message, std::span<const std::byte> payload = {}) {
    return !peer_.failed() && enqueue(encodePacket(device_.packets, {}, message, payload), false);
  }
  // The same, but the message may wait for company until the next poll or flush.
  template <class Message>
  bool sendSoon(const Message& message, std::span<const std::byte> payload = {}) {
    return !peer_.failed() && enqueue(encodePacket(device_.packets, {}, message, payload), true);
  }
  // Posts what waits, as far as the window and the rail allow.
  void flush();
  void flushThrough(uint64_t sequence) {
    if (unposted_ != nullptr && unposted_->sequence <= sequence) flush();
  }
  [[nodiscard]] uint64_t latest() const { return numbered_; }
  [[nodiscard]] bool isAcknowledged(uint64_t sequence) const { return sequence <= acknowledged_; }
  // For a message whose sender is waiting: acknowledges at the end of this poll, not at the next tick.
  void acknowledgeSoon() {
    acknowledgementDue_ = true;
    peer_.wake();
  }

  void onAcknowledged(uint64_t sequence);
  void onSequenced(uint64_t sequence, std::span<const std::byte> message, MessageSink& sink);
  void onBundle(base::Reader& reader, MessageSink& sink);
  void onRailsLost(RailSet rails);
  void tick();
  void service();

  // For a packet that is not replayed.
  [[nodiscard]] PacketHeader looseHeader() const { return {remoteToken_, 0, received_}; }
  [[nodiscard]] bool drained() const { return unacknowledged_.empty(); }
  [[nodiscard]] bool owesAcknowledgement() const { return owedPackets_ > 0; }
  [[nodiscard]] bool backedUp() const { return unposted_ != nullptr; }
  // Whether it holds as much as an exiting process can expect to deliver. The peer is woken when that ends.
  [[nodiscard]] bool full() const { return queuedBytes_ >= kWindowBytes; }

 private:
  // The window bounds what a receiver may have to hold back, and how long a heartbeat can queue behind data.
  static constexpr uint64_t kWindowPackets = 256;
  static constexpr size_t kWindowBytes = size_t{2} << 20;

  [[gnu::flatten]] bool enqueue(Packet* packet, bool mayWait);
  [[nodiscard]] bool windowAdmits(const Packet& packet, size_t bytesAhead) const;
  // These two return how many packets have left.
  size_t postAlone(ControlPath& controlPath);
  [[gnu::noinline]] size_t postTogether(ControlPath& controlPath);
  void replay();
  void sendAcknowledgement();
  [[gnu::noinline]] void holdBack(uint64_t sequence, std::span<const std::byte> message);
  void deliver(std::span<const std::byte> message, MessageSink& sink);
  [[gnu::noinline]] void deliverHeldBack(MessageSink& sink);
  [[gnu::cold, gnu::noinline]] void onBreach(uint8_t type);
  [[gnu::cold, gnu::noinline]] void onShortage();
  void noteAcknowledgementSent();

  Device& device_;
  PeerBase& peer_;
  Rails& rails_;
  uint64_t remoteToken_ = 0;

  base::List<Packet> unacknowledged_;
  Packet* unposted_ = nullptr;  // the first of those that is not on its way
  uint64_t numbered_ = 0;
  uint64_t acknowledged_ = 0;
  size_t queuedBytes_ = 0;
  size_t bytesInFlight_ = 0;

  base::List<Packet> heldBack_;  // arrived ahead of their turn, in order
  uint64_t received_ = 0;
  size_t owedPackets_ = 0;  // received since we last acknowledged
  size_t owedBytes_ = 0;
  bool acknowledgementDue_ = false;
};

}  // namespace weft::link
