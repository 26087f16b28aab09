// Carries out the batches of one rank. Their bodies land side by side, but each batch takes effect after those before.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "rma/group_state.h"
#include "rma/sender.h"

namespace weft::rma {

class Receiver {
 public:
  // It owns the comm, which is passive and whose Hello has been read. `sender` leads to the same rank.
  Receiver(GroupState& group, RecvComm& comm, const Extent& headerBuffer, Sender& sender)
      : group_(group), comm_(&comm), headerBuffer_(headerBuffer), sender_(sender) {}
  Receiver(const Receiver&) = delete;
  Receiver& operator=(const Receiver&) = delete;
  ~Receiver() { WEFT_ASSERT(comm_ == nullptr, "a receiver is closed first"); }

  // `checksForHeaders` says that a header may have come.
  Result<void> progress(bool checksForHeaders);
  // On return nothing more lands from the network. Copies may still be queued.
  void close(const base::SharedFault& fault);

  // What the rank has said of its next window.
  [[nodiscard]] const Entry* announcement() const { return announcements_.empty() ? nullptr : &announcements_.front(); }
  void dropAnnouncement() { announcements_.erase(announcements_.begin()); }
  // The rank has closed its end in good order, and all that it sent has taken effect.
  [[nodiscard]] bool hasLeft() const { return hasEnded_ && batches_.empty(); }

  [[nodiscard]] bool isBusy() const { return !batches_.empty(); }
  [[nodiscard]] bool uses(const Window& window) const;
  // It is being deregistered, which ends a flush that reads from it.
  void forget(const Window& window);
  template <class Predicate>
  [[nodiscard]] bool hasOperation(Predicate matches) const {
    return batches_.find([&](const Batch& batch) { return batch.finishes.find(matches) != nullptr; }) != nullptr;
  }

 private:
  using Batch = ReceivedBatch;

  void retire(Batch& batch);
  Result<void> readHeaders(bool checksForHeaders);
  Result<void> onHeader(std::span<const std::byte> bytes);
  Result<Piece> pieceOf(const Entry& entry, uint64_t bytes) const;
  Result<Piece> pieceOfReply(Batch& batch, uint64_t bytes);
  [[nodiscard]] bool overlapsAnEarlierBody(const Batch& batch) const;
  Result<bool> postBody(Batch& batch);
  Result<bool> hasLanded(Batch& batch);
  Result<bool> apply(Batch& batch);
  Result<bool> apply(const Entry& entry);
  Result<bool> signal(const Entry& entry);
  Result<bool> answer(const Entry& get);
  Result<bool> isFlushed();
  Result<bool> isAllVisible();

  GroupState& group_;
  RecvComm* comm_;
  Extent headerBuffer_;
  Sender& sender_;
  Request* headerReceive_ = nullptr;
  bool hasEnded_ = false;
  base::List<Batch> batches_;
  size_t batchCount_ = 0;
  std::vector<Entry> announcements_;

  // What of this rank's the GPU may not show yet.
  bool needsFlush_ = false;  // a NIC has written to it
  Request* flush_ = nullptr;
  const Window* flushing_ = nullptr;
  bool hasQueuedOnGpu_ = false;
  uint64_t latestAdd_ = 0;
  std::optional<Ticket> visibleAfter_;
};

}  // namespace weft::rma
