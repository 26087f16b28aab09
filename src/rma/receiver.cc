#include "rma/receiver.h"

#include <algorithm>
#include <utility>

#include "base/overlap.h"
#include "base/try.h"

namespace weft::rma {
namespace {

// A rank registers its next window only after ours is announced, so it is never further ahead.
constexpr size_t kMostAnnouncements = 2;

// NCCL's threads for one-sided operations have no GPU of their own, and a flush by the driver needs one.
class OnGpu {
 public:
  explicit OnGpu(fabric::CopyEngine& engine) : engine_(engine) { engine.enter(); }
  OnGpu(const OnGpu&) = delete;
  OnGpu& operator=(const OnGpu&) = delete;
  ~OnGpu() { engine_.leave(); }

 private:
  fabric::CopyEngine& engine_;
};

}  // namespace

Result<void> Receiver::progress(bool checksForHeaders) {
  WEFT_TRY(readHeaders(checksForHeaders));
  for (Batch& batch : batches_) {
    if (batch.bodyBytes > 0 && batch.bodyReceive == nullptr && !WEFT_TRY(postBody(batch))) break;
  }
  while (!batches_.empty() && WEFT_TRY(hasLanded(*batches_.front())) && WEFT_TRY(apply(*batches_.front()))) {
    retire(*batches_.front());
    ++group_.steps;
  }
  WEFT_TRY(readHeaders(false));  // there may be room now
  if (hasLeft() && sender_.oldestGet() != nullptr) {
    return failure(Status::RemoteError, "it closed its communicator before it had answered a get");
  }
  return {};
}

Result<void> Receiver::readHeaders(bool checksForHeaders) {
  while (!hasEnded_ && batchCount_ < kMaxBatches && (checksForHeaders || headerReceive_ == nullptr)) {
    const ReceiveBuffer buffer{headerBuffer_.data, headerBuffer_.bytes, kHeaderTag, headerBuffer_.registration};
    bool done = false;
    int bytes = 0;
    if ((headerReceive_ == nullptr && comm_->receive({&buffer, 1}, headerReceive_) != Status::Ok) ||
        headerReceive_->test(done, &bytes) != Status::Ok) {
      if (!comm_->senderHasClosed()) return failure(comm_->lastError());
      hasEnded_ = true;
    }
    if (!done) break;
    headerReceive_ = nullptr;
    WEFT_TRY(onHeader({buffer.data, static_cast<size_t>(bytes)}));
    ++group_.steps;
  }
  return {};
}

Result<void> Receiver::onHeader(std::span<const std::byte> bytes) {
  Batch& batch = group_.receivedBatches.make();
  batches_.pushBack(batch);
  ++batchCount_;
  base::Reader reader(bytes);
  reader(batch.header);
  if (!reader.ok()) return brokenProtocol();
  for (const Entry& entry : batch.header) {
    if (entry.kind != Entry::Kind::Put && entry.kind != Entry::Kind::Reply) continue;
    if (entry.amount == 0 || entry.amount > group_.bodyBytes - batch.bodyBytes) return brokenProtocol();
    const Piece piece =
        WEFT_TRY(entry.kind == Entry::Kind::Put ? pieceOf(entry, entry.amount) : pieceOfReply(batch, entry.amount));
    const bool mayShare = batch.pieces.empty() || (piece.window->isStaged() && batch.pieces[0].window->isStaged());
    if (!mayShare) return brokenProtocol();
    batch.pieces.add(piece);
    batch.bodyBytes += piece.bytes;
  }
  return {};
}

Result<Piece> Receiver::pieceOf(const Entry& entry, uint64_t bytes) const {
  const Window* window = group_.findWindow(entry.window);
  if (window == nullptr) return failure(Status::RemoteError, "it used a window that has been deregistered here");
  if (!fitsIn(window->memory.bytes, entry.offset, bytes)) {
    return fail(Status::RemoteError, "it used {} bytes at offset {} of a window that has {}", bytes, entry.offset,
                window->memory.bytes);
  }
  return Piece{window, window->memory.data + entry.offset, bytes};
}

Result<Piece> Receiver::pieceOfReply(Batch& batch, uint64_t bytes) {
  Operation* get = sender_.oldestGet();
  if (get == nullptr || bytes > get->rest.bytes) return brokenProtocol();
  if (bytes == get->rest.bytes) {
    batch.finishes.pushBack(*get);
    sender_.onGetAnswered();
  }
  return get->rest.take(bytes);
}

// The transport may check and unpack a body in host memory where it lands, and a second body there would spoil that.
bool Receiver::overlapsAnEarlierBody(const Batch& batch) const {
  const Piece& piece = batch.pieces[0];
  for (const Batch& earlier : batches_) {
    if (&earlier == &batch) break;
    if (earlier.bodyBytes == 0) continue;
    if (base::overlap({earlier.pieces[0].data, earlier.pieces[0].bytes}, {piece.data, piece.bytes})) return true;
  }
  return false;
}

// False if it must wait for a slot, or for an earlier body.
Result<bool> Receiver::postBody(Batch& batch) {
  const Piece& first = batch.pieces[0];
  if (!first.window->isOnGpu() && overlapsAnEarlierBody(batch)) return false;
  ReceiveBuffer buffer{first.data, batch.bodyBytes, kBodyTag, first.window->registration};
  if (first.window->isStaged()) {
    group_.stagingIsDue = true;
    batch.slot = group_.staging->take(Staging::Direction::In, batch.bodyBytes);
    if (batch.slot.empty()) return false;
    buffer.data = batch.slot.data();
    buffer.registration = group_.stagingRegistration;
  }
  if (comm_->receive({&buffer, 1}, batch.bodyReceive) != Status::Ok) return failure(comm_->lastError());
  return true;
}

Result<bool> Receiver::hasLanded(Batch& batch) {
  if (batch.bodyReceive == nullptr) return batch.bodyBytes == 0;
  bool done = false;
  int bytes = 0;
  if (batch.bodyReceive->test(done, &bytes) != Status::Ok) return failure(comm_->lastError());
  if (!done) return false;
  batch.bodyReceive = nullptr;
  if (std::cmp_not_equal(bytes, std::exchange(batch.bodyBytes, 0))) return brokenProtocol();
  if (batch.slot.empty()) {
    needsFlush_ = needsFlush_ || batch.pieces[0].window->isOnGpu();
    return true;
  }
  group_.staging->copyIn(batch.pieces, batch.slot);
  group_.staging->give(Staging::Direction::In, std::exchange(batch.slot, {}));
  hasQueuedOnGpu_ = group_.stagingIsDue = true;
  return true;
}

// Each of these four returns false if it must be called again.
Result<bool> Receiver::apply(Batch& batch) {
  for (; batch.nextEntry < batch.header.size(); ++batch.nextEntry) {
    if (!WEFT_TRY(apply(batch.header[batch.nextEntry]))) return false;
  }
  if (!batch.finishes.empty() && !WEFT_TRY(isAllVisible())) return false;
  group_.finish(batch.finishes);
  return true;
}

Result<bool> Receiver::apply(const Entry& entry) {
  if (entry.kind == Entry::Kind::Put || entry.kind == Entry::Kind::Reply) return true;
  if (entry.kind == Entry::Kind::Signal) return signal(entry);
  if (entry.kind == Entry::Kind::Get) return answer(entry);
  if (entry.kind == Entry::Kind::Abort) {
    return failure(Status::RemoteError, "it has given up with operations unfinished; see its log");
  }
  if (announcements_.size() == kMostAnnouncements) return brokenProtocol();
  announcements_.push_back(entry);
  return true;
}

Result<bool> Receiver::signal(const Entry& entry) {
  // A rank may finish without waiting for every signal, and nobody can see this one any more. A wait that has
  // begun for it must still end, or it would be taken to cover later puts.
  if (entry.window < group_.nextWindow && group_.findWindow(entry.window) == nullptr) return isAllVisible();
  const Piece word = WEFT_TRY(pieceOf(entry, kSignalBytes));
  if (reinterpret_cast<uintptr_t>(word.data) % kSignalBytes != 0) {
    return failure(Status::RemoteError, "it sent a signal for a word that is not aligned to 8 bytes");
  }
  if (!WEFT_TRY(word.window->isOnGpu() ? isFlushed() : isAllVisible())) return false;
  if (word.window->isOnGpu()) {
    latestAdd_ = group_.staging->add({word.data, entry.amount, word.window->signalsAreNeverReset});
    hasQueuedOnGpu_ = group_.stagingIsDue = true;
  } else {
    __atomic_fetch_add(reinterpret_cast<uint64_t*>(word.data), entry.amount, __ATOMIC_RELEASE);
  }
  ++group_.counters.signalsReceived;
  return true;
}

Result<bool> Receiver::answer(const Entry& get) {
  const Piece source = WEFT_TRY(pieceOf(get, get.amount));
  if (source.bytes == 0 || sender_.queuedReplies() == kMaxOpenGets) return brokenProtocol();
  if (!WEFT_TRY(isAllVisible())) return false;
  Operation& reply = group_.operations.make(Operation::Kind::Reply, nullptr);
  reply.rest = source;
  sender_.enqueue(reply);
  return true;
}

// A flush is for the whole GPU, so any of its windows will do. Without one, there is nothing left to see.
Result<bool> Receiver::isFlushed() {
  if (!needsFlush_) return true;
  const OnGpu onGpu(group_.staging->engine());
  Status status = Status::Ok;
  if (flush_ == nullptr) {
    const auto isDirect = [](const auto& entry) { return entry.second.isOnGpu() && !entry.second.isStaged(); };
    if (const auto found = std::ranges::find_if(group_.windows, isDirect); found != group_.windows.end()) {
      flushing_ = &found->second;
      const ReceiveBuffer buffer{.registration = flushing_->registration};
      status = comm_->flush({&buffer, 1}, flush_);
    }
  }
  bool done = flush_ == nullptr;
  if (!done) status = flush_->test(done, nullptr);
  if (status != Status::Ok) return loggedFailure(status);
  if (!done) return false;
  needsFlush_ = false;
  flush_ = nullptr;
  flushing_ = nullptr;
  return true;
}

// Whether all that this rank has sent before shows in memory.
Result<bool> Receiver::isAllVisible() {
  if (!WEFT_TRY(isFlushed())) return false;
  if (!hasQueuedOnGpu_) return true;
  group_.stagingIsDue = true;
  if (!visibleAfter_) visibleAfter_ = group_.staging->ticketAfter(latestAdd_);
  if (!visibleAfter_ || !group_.staging->hasCopiedIn(*visibleAfter_)) return false;
  visibleAfter_.reset();
  hasQueuedOnGpu_ = false;
  return true;
}

bool Receiver::uses(const Window& window) const {
  const auto isInIt = [&](const Piece& piece) { return piece.window == &window; };
  const auto readsIt = [&](const Entry& entry) { return entry.kind == Entry::Kind::Get && entry.window == window.id; };
  const auto usesIt = [&](const Batch& batch) {
    return (batch.bodyBytes > 0 && std::ranges::any_of(batch.pieces, isInIt)) ||
           std::any_of(batch.header.begin() + batch.nextEntry, batch.header.end(), readsIt);
  };
  return batches_.find(usesIt) != nullptr;
}

// The flush starts again, on another window.
void Receiver::forget(const Window& window) {
  if (flushing_ != &window) return;
  flush_ = nullptr;
  flushing_ = nullptr;
}

void Receiver::close(const base::SharedFault& fault) {
  if (comm_ == nullptr) return;
  std::exchange(comm_, nullptr)->close();
  flushing_ = nullptr;
  while (Batch* batch = batches_.front()) {
    if (!batch->slot.empty()) group_.staging->give(Staging::Direction::In, batch->slot);
    group_.finish(batch->finishes, fault);
    retire(*batch);
  }
}

void Receiver::retire(Batch& batch) {
  group_.receivedBatches.destroy(batch);
  --batchCount_;
}

}  // namespace weft::rma
