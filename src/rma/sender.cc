#include "rma/sender.h"

#include <algorithm>
#include <memory>
#include <new>
#include <utility>

#include "base/try.h"

namespace weft::rma {
namespace {

// While this many wait for the copy engine, operations gather in the queue and then share a batch.
constexpr uint64_t kMostUnposted = 2;
// Of the largest size. A rank that has stalled thus leaves half the slots to the others.
constexpr size_t kMostBodies = Staging::kLargeSlots / 2;

bool mayShareABody(const Operation& operation) { return operation.isStagedThere && operation.rest.window->isStaged(); }

}  // namespace

Extent Sender::headerBuffer(size_t index) const {
  return {buffers_.data + index * kMaxHeaderBytes, kMaxHeaderBytes, buffers_.registration};
}

void Sender::enqueue(Operation& operation) {
  const bool isReply = operation.kind == Operation::Kind::Reply;
  (isReply ? replies_ : queued_).pushBack(operation);
  if (isReply) ++queuedReplies_;
  if (operation.hasBytesToSend()) queuedBytes_ += operation.rest.bytes;
}

Result<void> Sender::progress() {
  for (;;) {
    while (unposted_ < end_ && WEFT_TRY(post(at(unposted_)))) ++unposted_;
    if (end_ - first_ == kMaxBatches || end_ - unposted_ == kMostUnposted || !fill(at(end_))) break;
    ++end_;
    ++group_.steps;
  }
  while (first_ < unposted_ && WEFT_TRY(isSent(at(first_).headerSend)) && WEFT_TRY(isSent(at(first_).bodySend))) {
    retire(nullptr);
  }
  return {};
}

Operation* Sender::nextOperation() const {
  if (!replies_.empty()) return replies_.front();
  Operation* next = queued_.front();
  return next != nullptr && next->kind == Operation::Kind::Get && openGets_ == kMaxOpenGets ? nullptr : next;
}

// False if there is nothing that can go now.
bool Sender::fill(Batch& batch) {
  Header header;
  Pieces pieces;
  for (Operation* next = nextOperation(); next != nullptr && header.size() < kMaxEntries; next = nextOperation()) {
    if (next->hasBytesToSend() && !addBytes(batch, *next, header, pieces)) break;
    if (next->hasBytesToSend() || (next->lastEntry && header.size() == kMaxEntries)) break;
    if (next->lastEntry) header.push(*next->lastEntry);
    if (next->kind == Operation::Kind::Reply) --queuedReplies_;
    if (next->kind == Operation::Kind::Get) ++openGets_;
    (next->kind == Operation::Kind::Get ? awaitingReply_ : batch.finishes).pushBack(*next);
  }
  if (header.empty()) return false;
  batch.header = headerBuffer(end_ % kMaxBatches);
  batch.header.bytes = base::encodeInto({batch.header.data, batch.header.bytes}, header);
  if (!batch.slot.empty()) batch.copied = group_.staging->copyOut(batch.slot, pieces);
  return true;
}

bool Sender::openBody(Batch& batch, const Operation& operation) {
  if (roomInUse_ >= kMostBodies * group_.bodyBytes) return false;
  const Piece& rest = operation.rest;
  batch.isShared = mayShareABody(operation);
  batch.room = std::min<uint64_t>(batch.isShared ? queuedBytes_ : rest.bytes, group_.bodyBytes);
  batch.body = {rest.data, 0, rest.window->registration};
  if (operation.hasCopiedValue()) {
    const Extent header = headerBuffer(end_ % kMaxBatches);
    batch.body = {header.data + header.bytes - operation.value.size(), 0, header.registration};
    std::ranges::copy(operation.value, batch.body.data);
  } else if (rest.window->isStaged()) {
    group_.stagingIsDue = true;  // if the engine has failed, no slot comes back
    batch.slot = group_.staging->take(Staging::Direction::Out, batch.room);
    batch.room = batch.slot.size();
    batch.body = {batch.slot.data(), 0, group_.stagingRegistration};
  }
  roomInUse_ += batch.room;
  return batch.room > 0;
}

// False if none of them fits.
bool Sender::addBytes(Batch& batch, Operation& operation, Header& header, Pieces& pieces) {
  const bool mayJoin = batch.isShared && mayShareABody(operation) && batch.body.bytes < batch.room;
  if (!(batch.body.bytes > 0 ? mayJoin : openBody(batch, operation))) return false;
  const size_t bytes = std::min(operation.rest.bytes, batch.room - batch.body.bytes);
  const Entry::Kind kind = operation.kind == Operation::Kind::Put ? Entry::Kind::Put : Entry::Kind::Reply;
  header.push(kind, operation.remoteWindow, operation.remoteOffset, bytes);
  pieces.add(operation.rest.take(bytes));
  operation.remoteOffset += bytes;
  batch.body.bytes += bytes;
  queuedBytes_ -= bytes;
  return true;
}

Result<bool> Sender::post(Batch& batch) {
  group_.stagingIsDue = group_.stagingIsDue || batch.copied;  // so that a failure of the engine is noticed
  if (batch.copied && !group_.staging->hasCopiedOut(*batch.copied)) return false;
  if (!batch.hasPostedHeader) batch.hasPostedHeader = WEFT_TRY(send(kHeaderTag, batch.header, batch.headerSend));
  if (!batch.hasPostedHeader || batch.body.bytes == 0) return batch.hasPostedHeader;
  return send(kBodyTag, batch.body, batch.bodySend);
}

Result<bool> Sender::send(int tag, const Extent& message, Request*& request) {
  const Status status = comm_->send({message.data, message.bytes, tag, message.registration}, request);
  if (status != Status::Ok) return loggedFailure(status);
  return request != nullptr;
}

Result<bool> Sender::isSent(Request*& request) {
  bool done = request == nullptr;
  if (const Status status = done ? Status::Ok : request->test(done, nullptr); status != Status::Ok) {
    return loggedFailure(status);
  }
  if (done) request = nullptr;
  return done;
}

void Sender::retire(const base::SharedFault& fault) {
  Batch& batch = at(first_++);
  group_.finish(batch.finishes, fault);
  if (!batch.slot.empty()) group_.staging->give(Staging::Direction::Out, batch.slot);
  roomInUse_ -= batch.room;
  std::destroy_at(&batch);
  std::construct_at(&batch);
  ++group_.steps;
}

void Sender::stopAwaitingReplies() {
  const auto isReply = [](const Operation& operation) { return operation.kind == Operation::Kind::Reply; };
  for (uint64_t batch = first_; batch < unposted_; ++batch) {
    while (Operation* reply = at(batch).finishes.find(isReply)) group_.operations.destroy(*reply);
  }
}

void Sender::forget(const Window& window) {
  for (uint64_t number = first_; number < unposted_; ++number) {
    Batch& batch = at(number);
    bool done = false;
    if (batch.bodySend == nullptr || batch.body.registration != window.registration) continue;
    // A send that has ended keeps its place in the comm until it is tested.
    if (batch.bodySend->test(done, nullptr) == Status::Ok) batch.bodySend = nullptr;
  }
}

void Sender::sendAbort() try {
  Header header;
  header.push(Entry::Kind::Abort);
  Extent message = headerBuffer(kMaxBatches);
  message.bytes = base::encodeInto({message.data, message.bytes}, header);
  Request* request = nullptr;
  if (send(kHeaderTag, message, request)) static_cast<void>(isSent(request));
} catch (const std::bad_alloc&) {
  // The transport has failed the peer, which tells it as much.
}

void Sender::close(const base::SharedFault& fault, bool aborts) {
  if (comm_ == nullptr) return;
  if (aborts && !comm_->hasEnded()) sendAbort();
  std::exchange(comm_, nullptr)->close();
  while (first_ < end_) retire(fault);
  unposted_ = end_;
  for (base::List<Operation>* list : {&queued_, &replies_, &awaitingReply_}) group_.finish(*list, fault);
}

}  // namespace weft::rma
