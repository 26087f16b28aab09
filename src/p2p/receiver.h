// The receiving end of a comm.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "base/pool.h"
#include "base/static_vector.h"
#include "p2p/device_comms.h"
#include "p2p/polling.h"
#include "p2p/streams.h"
#include "p2p/wire.h"

namespace weft::p2p {

struct OfListener;
struct Receive;

// One buffer of a receive. While it is unfinished, it is in one of its stream's lists, or being copied.
struct Part final : Incoming, base::Link<> {
  explicit Part(Receive& of) : receive(&of) {}

  void grant(std::span<const std::byte> terms) override;
  void finish() override;
  void fail(const SharedFault& cause) override;

  Receive* receive;
  int tag = 0;
  uint32_t ordinal = 0;
  size_t capacity = 0;  // `bytes` is less if the registration ends sooner
  bool markedPolled = false;
  bool announced = false;
  bool copying = false;  // its message is here, and on its way into GPU memory
  Landing* landing = nullptr;
};

struct Receive final : Request, base::Link<> {
  explicit Receive(Receiver& owner) : receiver(owner) {}

  Status test(bool& done, int* sizes) override;
  [[nodiscard]] std::span<Part> parts() { return storage; }

  Receiver& receiver;
  size_t unfinished = 0;
  link::Time postedAt{};
  SharedFault fault;
  base::StaticVector<Part, kMaxGroup> storage;
};

// A message that came before its receive.
struct UnexpectedMessage : base::Link<> {
  size_t bytes = 0;
  link::Packet* payload = nullptr;  // null if it was only announced
  bool bulk = false;
  bool withdrawn = false;
  uint32_t ordinal = 0;
};

struct ReceivePools {
  base::Pool<Receive> receives;
  base::Pool<UnexpectedMessage> unexpectedMessages;
};

class Receiver final : public RecvComm, public CommBase, public base::Link<OfListener>, public base::Link<OwingCredit> {
 public:
  // Answers a Connect. Null if there are too many comms. The receiver lives until it is closed.
  static Receiver* open(DeviceComms& device, ReceivePools& pools, Partner& partner, const Connect& request);

  // The listener that it waits at, until the sender commits; then zero.
  [[nodiscard]] uint64_t listener() const { return listener_; }
  void onCommitted() { listener_ = 0; }
  [[gnu::noinline]] void returnCredit();

  Status registerMemory(const Memory& memory, Registration*& registration) override;
  void deregisterMemory(Registration* registration) override { device_.deregisterMemory(registration, this); }
  void makePassive() override { handOver(); }
  [[nodiscard]] bool hasEnded() override { return isOver(); }
  [[nodiscard]] Error lastError() override { return keptError(); }
  [[gnu::flatten]] Status receive(std::span<const ReceiveBuffer> group, Request*& request) override;
  Status flush(std::span<const ReceiveBuffer> buffers, Request*& request) override;
  void close() override;
  void dispose() override;
  void measure(stats::Peer& into) const override;

  // Each returns false if the message breaks the protocol.
  bool on(const Eager& message, std::span<const std::byte> payload);
  bool on(const Pulled& message, std::span<const std::byte> payload);
  bool on(const Announce& message);
  bool on(const Withdraw& message);
  bool on(const SenderClosed& message);

 private:
  friend struct Part;
  friend struct Receive;

  // A message whose ordinal has been posted, but is in neither list, met a buffer that was cancelled.
  struct Stream {
    uint32_t posted = link::kCounterStart;
    uint32_t arrived = link::kCounterStart;
    uint8_t recentlyBulk = 1;  // a bit for each of the last messages
    base::List<Part> waiting;
    base::List<Part> announced;
    base::List<UnexpectedMessage> early;
  };

  Receiver(DeviceComms& device, ReceivePools& pools, Partner& partner, uint64_t id, const Connect& request);
  ~Receiver() override = default;

  [[nodiscard]] Status check(std::span<const ReceiveBuffer> group) const;
  [[gnu::noinline]] Status checkPollingOnGpu(const fabric::MrHandle& mr, bool marked) const;
  Receive& post(std::span<const ReceiveBuffer> group);
  void post(Part& part);
  [[gnu::noinline]] void grantAhead(Part& part);
  [[nodiscard]] Polling pollingOf(const Part& part) const;
  [[nodiscard]] bool needsBounceBuffer(const Part& part) const;
  [[gnu::noinline]] void meet(Part& part, UnexpectedMessage& unexpected);
  bool arrive(const MessageId& id, size_t bytes, bool bulk, const std::span<const std::byte>* payload);
  [[gnu::noinline]] bool keep(Stream& stream, uint32_t ordinal, size_t bytes, bool bulk,
                              const std::span<const std::byte>* payload);
  void copyOut(Part& part, std::span<const std::byte> payload);
  [[gnu::noinline]] void copyToGpu(Part& part, std::span<const std::byte> payload);
  [[gnu::noinline]] void expect(Part& part, size_t bytes, bool bulk);
  bool fits(Part& part, size_t bytes);
  [[gnu::cold, gnu::noinline]] void refuseTooLarge(Part& part, size_t bytes);
  bool isRegistered(Part& part, size_t bytes);
  void release(Part& part, Exposure exposure);
  void settle(Part& part);
  [[gnu::cold, gnu::noinline]] void abort(Receive& receive, const SharedFault& fault);
  void awaitConfirmation() noexcept;
  void owe(size_t bytes);
  [[gnu::noinline]] void discard(UnexpectedMessage& unexpected);
  [[nodiscard]] SharedFault withdrawal();
  [[nodiscard]] MessageId idOf(const Part& part) const { return {remoteId_, part.tag, part.ordinal}; }

  [[nodiscard]] bool hasRequests() const override { return !receives_.empty(); }
  void endRequests(const CancelFilter& filter, const SharedFault& fault) override;
  void endAllRequests(const SharedFault& fault) override;

  ReceivePools& pools_;
  uint64_t listener_;
  Streams<Stream> streams_;
  base::List<Receive> receives_;  // until tested; failed ones until the comm closes
  base::List<Part> copying_;
  size_t openReceives_ = 0;
  size_t unexpectedCount_ = 0;
  size_t heldCost_ = 0;
  size_t owedCost_ = 0;
  BounceBuffers bounceBuffers_;
  // NCCL registers the buffers of a collective's comm in the order LL, LL128, Simple.
  std::array<const Registration*, 2> firstRegistrations_{};
  size_t registrations_ = 0;
  base::LastReport lastBulk_;  // when a bulk message last arrived
};

}  // namespace weft::p2p
