// The sending end of a comm.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/pool.h"
#include "p2p/device_comms.h"
#include "p2p/streams.h"
#include "p2p/wire.h"

namespace weft::p2p {

struct OfComm;

// A send that went eagerly, and so was done as soon as it was posted.
struct EagerSend final : Request, base::Link<> {
  EagerSend(Sender& owner, size_t size, uint64_t sequence) : sender(owner), bytes(size), packet(sequence) {}

  Status test(bool& done, int* sizes) override;

  Sender& sender;
  size_t bytes;
  uint64_t packet;  // its number on the channel
};

// A send that was announced. While it is unfinished, it is in its tag's stream.
struct Send final : Request, Transfer, base::Link<>, base::Link<OfComm>, base::Link<WasPulled> {
  explicit Send(Sender& owner) : sender(owner) {}

  Status test(bool& done, int* sizes) override;
  void finish() override;
  void fail(const SharedFault& cause) override;

  [[nodiscard]] bool unfinished() const { return Link<>::linked(); }

  Sender& sender;
  int tag = 0;
  uint32_t ordinal = 0;
  bool bulk = false;
  link::Time postedAt{};
  Departure* departure = nullptr;
  SharedFault fault;
};

// A grant that came before its send.
struct EarlyGrant : base::Link<> {
  uint32_t ordinal = 0;
  uint32_t capacity = 0;
  size_t termsBytes = 0;
  std::array<std::byte, kMaxTermsBytes> terms;
};

struct SendPools {
  base::Pool<EagerSend> eagerSends;
  base::Pool<Send> sends;
  base::Pool<EarlyGrant> grants;
};

class Sender final : public SendComm, public CommBase {
 public:
  // Asks the peer for a connection to one of its listeners. The sender lives until it is closed.
  static Result<Sender*> open(DeviceComms& device, SendPools& pools, Partner& partner, uint64_t listener);

  // A small send counts as done once it is on the channel, so it waits for room there.
  static void answerPulls(Partner& partner);

  // Ok and false while the answer is out. True makes the connection visible to the listener.
  Status commit(bool& connected);

  Status registerMemory(const Memory& memory, Registration*& registration) override {
    return device_.registerMemory(memory, registration);
  }
  void deregisterMemory(Registration* registration) override { device_.deregisterMemory(registration, this); }
  void makePassive() override { handOver(); }
  [[nodiscard]] bool hasEnded() override { return isOver(); }
  [[nodiscard]] Error lastError() override { return keptError(); }
  [[gnu::flatten]] Status send(const SendBuffer& buffer, Request*& request) override;
  void close() override;
  void dispose() override;
  void onPeerFailed(const SharedFault& fault) override;
  void handOverDelivery() override;
  void measure(stats::Peer& into) const override;

  // Each returns false if the message breaks the protocol.
  bool on(const Accept& message);
  bool on(const Grant& message, std::span<const std::byte> terms);
  bool on(const Pull& message);
  bool on(const Refuse& message);
  bool on(const Credit& message);
  bool on(const ReceiverClosed& message);

 private:
  friend struct EagerSend;
  friend struct Send;

  struct Stream {
    uint32_t nextOrdinal = link::kCounterStart;
    base::List<Send> unfinished;
    base::List<EarlyGrant> grants;
  };

  Sender(DeviceComms& device, SendPools& pools, Partner& partner, uint64_t id);
  ~Sender() override = default;

  [[nodiscard]] Status check(const SendBuffer& buffer, const fabric::MrHandle* mr, bool bulk) const;
  [[gnu::noinline]] bool isGranted(const SendBuffer& buffer, const fabric::MrHandle* mr);
  [[nodiscard]] bool hasCreditFor(size_t bytes) const;
  Request* sendEagerly(const SendBuffer& buffer, uint32_t ordinal);
  [[gnu::noinline]] Request* announce(const SendBuffer& buffer, uint32_t ordinal, bool bulk, const EarlyGrant* grant);
  void retire(size_t bytes, int* sizes);
  bool start(Send& send, uint32_t capacity, std::span<const std::byte> terms);
  void settle(Send& send);
  void abort(Send& send, const SharedFault& fault);
  Request* post(const SendBuffer& buffer, bool eager, bool bulk);
  void dropGrant(EarlyGrant& grant);
  Send* findUnfinished(const MessageId& id);
  [[nodiscard]] MessageId idOf(const Send& send) const { return {remoteId_, send.tag, send.ordinal}; }

  [[nodiscard]] bool hasRequests() const override { return !sends_.empty() || !eagerSends_.empty(); }
  void endRequests(const CancelFilter& filter, const SharedFault& fault) override;
  void endAllRequests(const SharedFault& fault) override;

  SendPools& pools_;
  Streams<Stream> streams_;
  base::List<EagerSend> eagerSends_;  // until tested
  base::List<Send, OfComm> sends_;    // until tested; failed ones until the comm closes
  size_t openSends_ = 0;
  size_t earlyGrants_ = 0;
  size_t eagerCost_ = 0;
  unsigned sendsSincePoll_ = 0;
  bool receiverClosed_ = false;
  DeliveryMark reportedAsSent_;
  bool lostMessages_ = false;  // the peer failed before it had acknowledged up to that mark
};

}  // namespace weft::p2p
