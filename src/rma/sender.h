// Turns the operations for one rank into batches, and sends those in order. A put is done once its last batch is sent.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "rma/group_state.h"

namespace weft::rma {

class Sender {
 public:
  static constexpr size_t kBufferBytes = (kMaxBatches + 1) * kMaxHeaderBytes;

  // `buffers` are for its headers. It owns the comm, which is not passive, so that closing it loses nothing that was
  // sent.
  Sender(GroupState& group, SendComm& comm, const Extent& buffers) : group_(group), comm_(&comm), buffers_(buffers) {}
  Sender(const Sender&) = delete;
  Sender& operator=(const Sender&) = delete;
  ~Sender() { WEFT_ASSERT(comm_ == nullptr, "a sender is closed first"); }

  void enqueue(Operation& operation);
  Result<void> progress();
  // Fails what is unfinished. With `aborts`, it tells the other rank so if it can.
  void close(const base::SharedFault& fault, bool aborts);

  // A reply may have arrived long before the network confirms that, and our caller cannot wait for it as for a put.
  // From now on those that are posted count as finished. If one has not arrived, the other rank learns of that.
  void stopAwaitingReplies();
  // It is being deregistered, which withdraws such replies.
  void forget(const Window& window);

  // The oldest get that has been asked for and not answered in full.
  [[nodiscard]] Operation* oldestGet() const { return awaitingReply_.front(); }
  void onGetAnswered() { --openGets_; }
  [[nodiscard]] size_t queuedReplies() const { return queuedReplies_; }

  [[nodiscard]] bool isBusy() const { return first_ != end_ || !queued_.empty() || !replies_.empty(); }
  template <class Predicate>
  [[nodiscard]] bool hasOperation(Predicate matches) const {
    for (uint64_t batch = first_; batch < end_; ++batch) {
      if (at(batch).finishes.find(matches) != nullptr) return true;
    }
    return queued_.find(matches) || replies_.find(matches) || awaitingReply_.find(matches);
  }

 private:
  struct Batch {
    Extent header;
    Extent body;
    size_t room = 0;        // for the body
    bool isShared = false;  // further puts may join its body
    Staging::Slot slot;
    std::optional<Ticket> copied;
    bool hasPostedHeader = false;
    Request* headerSend = nullptr;
    Request* bodySend = nullptr;
    base::List<Operation> finishes;
  };

  [[nodiscard]] Batch& at(uint64_t batch) { return batches_[batch % kMaxBatches]; }
  [[nodiscard]] const Batch& at(uint64_t batch) const { return batches_[batch % kMaxBatches]; }
  [[nodiscard]] Extent headerBuffer(size_t index) const;
  [[nodiscard]] Operation* nextOperation() const;
  bool fill(Batch& batch);
  bool openBody(Batch& batch, const Operation& operation);
  bool addBytes(Batch& batch, Operation& operation, Header& header, Pieces& pieces);
  Result<bool> post(Batch& batch);
  Result<bool> send(int tag, const Extent& message, Request*& request);
  Result<bool> isSent(Request*& request);
  void sendAbort();
  void retire(const base::SharedFault& fault);

  GroupState& group_;
  SendComm* comm_;
  Extent buffers_;

  base::List<Operation> queued_;
  base::List<Operation> replies_;  // they go first, so that none waits behind a get that waits for a reply
  base::List<Operation> awaitingReply_;
  size_t queuedReplies_ = 0;
  size_t openGets_ = 0;
  uint64_t queuedBytes_ = 0;

  // The batches from `first_` are posted, and those from `unposted_` up to `end_` are not yet.
  std::array<Batch, kMaxBatches> batches_;
  uint64_t first_ = 0;
  uint64_t unposted_ = 0;
  uint64_t end_ = 0;
  size_t roomInUse_ = 0;
};

}  // namespace weft::rma
