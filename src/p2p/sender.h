// The sending end of a comm.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "p2p/comm_base.h"
#include "p2p/send.h"
#include "p2p/streams.h"

namespace weft::p2p {

class Sender final : public CommImpl<SendComm> {
 public:
  // Asks the peer for a connection to one of its listeners. The sender lives until it is closed.
  static Result<Sender*> open(DeviceComms& device, PeerComms& peerComms, uint64_t listener);
  // A pulled send counts as done once it is on the control channel, so it waits until that has room.
  static void answerPulls(PeerComms& peerComms);

  // Ok and false until the peer has accepted. True makes the connection visible to the listener.
  Status commit(bool& connected);
  [[gnu::flatten]] Status send(const SendBuffer& buffer, Request*& request) override;

  void cancelRequests(const CancelFilter& filter, const base::SharedFault& fault) override;
  void onPeerFailed(const base::SharedFault& fault) override;
  void prepareToExit() override;
  void destroy() override;
  [[nodiscard]] std::optional<OldestRequest> oldestRequest() const override;

  // Each returns false if the message breaks the protocol.
  bool on(const Accept& message);
  bool on(const Grant& message, std::span<const std::byte> body);
  bool on(const GpuGrant& message, std::span<const std::byte> body);
  bool on(const Pull& message);
  bool on(const Refuse& message);
  bool on(const Credit& message);
  bool on(const AllReceived& message);
  bool on(const ReceiverClosed& message);

 private:
  friend struct EagerSend;
  friend struct Send;

  struct Stream {
    uint32_t nextOrdinal = link::kCounterStart;
    base::List<Send> unfinished;
    base::List<EarlyGrant> grants;
  };

  Sender(DeviceComms& device, PeerComms& peerComms, uint64_t id);
  ~Sender() override = default;

  [[nodiscard]] Status check(const SendBuffer& buffer, const fabric::MrHandle* mr, bool isBulk) const;
  [[gnu::noinline]] bool pollForGrant(const SendBuffer& buffer, const fabric::MrHandle* mr);
  [[nodiscard]] bool hasCreditFor(size_t bytes) const;
  Request* post(const SendBuffer& buffer, bool isEager, bool isBulk);
  Request* sendEagerly(const SendBuffer& buffer, uint32_t ordinal);
  [[gnu::noinline]] Request* announce(const SendBuffer& buffer, uint32_t ordinal, bool isBulk, const EarlyGrant* grant);
  bool startBulk(Send& send, uint32_t capacity, std::span<const std::byte> grantBody);
  void markFinished(Send& send);
  void fail(Send& send, const base::SharedFault& fault);
  void reportDone(size_t bytes, int* sizes);
  void dropGrant(EarlyGrant& grant);
  Send* findUnfinished(const MessageId& id);
  [[nodiscard]] MessageId idOf(const Send& send) const { return {remoteId_, send.tag, send.ordinal}; }

  [[nodiscard]] bool hasRequests() const override { return !sends_.empty() || !eagerSends_.empty(); }
  [[nodiscard]] bool isHeld(const Send& send) const;
  [[nodiscard]] bool hasHeldBuffers() const override;
  void failAllRequests(const base::SharedFault& fault) override;

  Streams<Stream> streams_;
  base::List<EagerSend> eagerSends_;  // until tested
  base::List<Send, OfComm> sends_;    // in order of posting, until tested; failed ones until the comm closes
  size_t openSends_ = 0;
  size_t earlyGrants_ = 0;
  size_t eagerCost_ = 0;
  // A larger message that could go eagerly looks for a grant first. Zero once the receiver has granted GPU memory.
  size_t seeksGrantAbove_;
  unsigned sendsSincePoll_ = 0;
  bool receiverClosed_ = false;
  DeliveryMark reportedAsSent_;
  bool lostMessages_ = false;  // the peer failed before it had acknowledged up to that mark
};

}  // namespace weft::p2p
