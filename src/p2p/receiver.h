// The receiving end of a comm. receiver.cc has the life of a request, receiver_matching.cc how messages meet buffers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

#include "p2p/comm_base.h"
#include "p2p/low_latency.h"
#include "p2p/receive.h"
#include "p2p/streams.h"

namespace weft::p2p {

struct OfListener;

class Receiver final : public CommImpl<RecvComm>, public base::Link<OfListener>, public base::Link<OwingCredit> {
 public:
  // Answers a Connect. Null if there are too many comms. The receiver lives until it is closed.
  static Receiver* open(DeviceComms& device, PeerComms& peerComms, const Connect& request);

  // The listener that it waits at, until the sender commits; then zero.
  [[nodiscard]] uint64_t listener() const { return listener_; }
  void onCommitted() { listener_ = 0; }
  [[gnu::noinline]] void returnCredit();

  Status registerMemory(const Memory& memory, Registration*& registration) override;
  [[gnu::flatten]] Status receive(std::span<const ReceiveBuffer> group, Request*& request) override;
  Status flush(std::span<const ReceiveBuffer> buffers, Request*& request) override;
  [[nodiscard]] bool senderHasClosed() override;

  void cancelRequests(const CancelFilter& filter, const base::SharedFault& fault) override;
  void prepareToExit() override;
  void destroy() override;
  [[nodiscard]] std::optional<OldestRequest> oldestRequest() const override;

  // Each returns false if the message breaks the protocol.
  bool on(const Eager& message, std::span<const std::byte> payload);
  bool on(const Pulled& message, std::span<const std::byte> payload);
  bool on(const Announce& message);
  bool on(const Withdraw& message);
  bool on(const SenderClosed& message);

 private:
  friend struct PostedBuffer;
  friend struct Receive;

  // If a message's ordinal has been posted but its buffer is in neither list, that buffer was cancelled.
  struct Stream {
    uint32_t nextPosted = link::kCounterStart;
    uint32_t nextArriving = link::kCounterStart;
    uint8_t recentlyBulk = 1;  // a bit for each of the last messages that could have used a grant
    base::List<PostedBuffer> waiting;
    base::List<PostedBuffer> announced;  // Pulling or Receiving
    base::List<UnexpectedMessage> unexpected;
  };

  Receiver(DeviceComms& device, PeerComms& peerComms, uint64_t id, const Connect& request);
  ~Receiver() override = default;

  [[nodiscard]] Status check(std::span<const ReceiveBuffer> group) const;
  Receive& post(std::span<const ReceiveBuffer> group);
  void post(PostedBuffer& buffer);
  [[gnu::noinline]] void grantEarly(PostedBuffer& buffer);
  void setState(PostedBuffer& buffer, BufferState to);
  static void cancelBulk(PostedBuffer& buffer, SenderMayWrite mayWrite);
  [[gnu::cold, gnu::noinline]] void fail(Receive& receive, const base::SharedFault& fault);
  [[nodiscard]] bool hasRequests() const override { return !receives_.empty(); }
  [[nodiscard]] bool isSlowToCancel(const fabric::MrHandle* mr) const override;
  [[nodiscard]] bool hasHeldBuffers() const override;
  void failAllRequests(const base::SharedFault& fault) override;
  [[nodiscard]] bool senderMayLackConfirmation() const;
  void awaitAcknowledgement();

  // These return false if the message breaks the protocol. `payload` is null for one that is only announced.
  bool arrive(const MessageId& id, size_t bytes, bool isBulk, const std::span<const std::byte>* payload);
  [[gnu::noinline]] bool keep(Stream& stream, uint32_t ordinal, size_t bytes, bool isBulk,
                              const std::span<const std::byte>* payload);
  [[gnu::noinline]] void matchUnexpected(PostedBuffer& buffer, UnexpectedMessage& message);
  void discard(UnexpectedMessage& message);
  void copyOut(PostedBuffer& buffer, std::span<const std::byte> payload);
  [[gnu::noinline]] void copyToGpu(PostedBuffer& buffer, std::span<const std::byte> payload);
  [[gnu::noinline]] void expect(PostedBuffer& buffer, size_t bytes, bool isBulk);
  [[gnu::cold, gnu::noinline]] void refuseTooLarge(PostedBuffer& buffer, size_t bytes);
  bool checkRegistered(PostedBuffer& buffer, size_t bytes);
  void oweCredit(size_t bytes);
  [[nodiscard]] base::SharedFault withdrawal();
  [[nodiscard]] bool needsBounceBuffer(const PostedBuffer& buffer) const {
    return !passive_ && lowLatency_.needsBounceBuffer(buffer);
  }
  [[nodiscard]] MessageId idOf(const PostedBuffer& buffer) const { return {remoteId_, buffer.tag, buffer.ordinal}; }

  uint64_t listener_;
  Streams<Stream> streams_;
  base::List<Receive> receives_;  // in order of posting, until tested; failed ones until the comm closes
  size_t openReceives_ = 0;
  size_t unexpectedCount_ = 0;
  size_t unexpectedCost_ = 0;
  size_t owedCredit_ = 0;
  bool senderHasClosed_ = false;
  bool lostAMessage_ = false;  // the sender has withdrawn it
  LowLatencyRules lowLatency_;
  BounceBuffers bounceBuffers_;
  base::LastReport lastBulk_;  // when a bulk message last arrived
};

inline void Receiver::setState(PostedBuffer& buffer, BufferState to) {
  WEFT_ASSERT(to > buffer.state && (to == BufferState::Waiting) == (buffer.state == BufferState::Unposted) &&
                  (buffer.state != BufferState::Receiving || to == BufferState::Done),
              "a buffer changes its state only as BufferState describes");
  buffer.state = to;
  if (to == BufferState::Waiting) {
    streams_[buffer.tag].waiting.pushBack(buffer);
    if (buffer.mr != nullptr) buffer.mr->addUser();
  } else if (to == BufferState::Pulling || to == BufferState::Receiving) {
    streams_[buffer.tag].announced.pushBack(buffer);
  } else {
    buffer.unlink();
  }
  if (to != BufferState::Done) return;
  WEFT_ASSERT(buffer.bulk == nullptr && buffer.copy == nullptr,
              "a buffer is handed back only when nothing can land in it");
  if (buffer.bounce != nullptr) buffer.bounce->inUse = false;
  if (buffer.mr != nullptr) buffer.mr->removeUser();
  if (--buffer.receive->unfinished > 0) return;
  buffer.receive->hasEnded.store(true, std::memory_order_relaxed);
  if (passive_) device_.passiveReceivesEnded.fetch_add(1, std::memory_order_release);
}

inline void Receiver::cancelBulk(PostedBuffer& buffer, SenderMayWrite mayWrite) {
  if (buffer.bulk != nullptr) std::exchange(buffer.bulk, nullptr)->cancel(mayWrite);
}

}  // namespace weft::p2p
