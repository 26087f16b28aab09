// How a group takes operations from its callers, and reports on them.
#include <algorithm>
#include <mutex>
#include <utility>

#include "base/try.h"
#include "rma/group.h"

namespace weft::rma {
namespace {

Piece ownPiece(Place place, size_t bytes) { return {place.window, place.window->memory.data + place.offset, bytes}; }

}  // namespace

Status Operation::test(bool& done, int* /*sizes*/) { return context->group.test(*this, done); }

Status Group::put(Context& context, uint32_t rank, Place from, Place to, size_t bytes,
                  const std::optional<Signal>& signal, Request*& request) {
  request = nullptr;
  const std::scoped_lock lock(mutex_);
  WEFT_TRY(checkRank(rank));
  if (bytes > 0) WEFT_TRY(check("a put's source", setup_.rank, from, bytes));
  if (bytes > 0) WEFT_TRY(check("a put's target", rank, to, bytes));
  if (signal) WEFT_TRY(check("a signal", rank, signal->word, kSignalBytes));
  if (signal && signal->word.offset % kSignalBytes != 0) {
    return base::report(Status::InvalidArgument, "a signal's offset, {}, is not a multiple of 8", signal->word.offset);
  }
  Operation& operation = make(Operation::Kind::Put, context, request);
  if (bytes > 0) {
    operation.bytes = bytes;
    operation.rest = ownPiece(from, bytes);
    if (!from.window->isOnGpu() && bytes <= operation.value.size()) {
      std::copy_n(std::exchange(operation.rest.data, operation.value.data()), bytes, operation.value.begin());
    }
    operation.remoteWindow = to.window->id;
    operation.remoteOffset = to.offset;
    operation.isStagedThere = to.window->remotes[rank].isStaged;
  }
  if (signal) operation.lastEntry = {Entry::Kind::Signal, signal->word.window->id, signal->word.offset, signal->amount};
  if (bytes > 0 || signal) enqueue(members_[rank], operation);
  return Status::Ok;
}

Status Group::get(Context& context, uint32_t rank, Place from, Place to, size_t bytes, Request*& request) {
  request = nullptr;
  const std::scoped_lock lock(mutex_);
  WEFT_TRY(checkRank(rank));
  if (bytes > 0) WEFT_TRY(check("a get's source", rank, from, bytes));
  if (bytes > 0) WEFT_TRY(check("a get's target", setup_.rank, to, bytes));
  Operation& operation = make(Operation::Kind::Get, context, request);
  if (bytes == 0) return Status::Ok;
  operation.bytes = bytes;
  operation.rest = ownPiece(to, bytes);
  operation.lastEntry = {Entry::Kind::Get, from.window->id, from.offset, bytes};
  enqueue(members_[rank], operation);
  return Status::Ok;
}

void Group::flush(Context& context, Request*& request) {
  request = nullptr;
  const std::scoped_lock lock(mutex_);
  if (getBefore(context, nullptr) != nullptr) make(Operation::Kind::Flush, context, request);
}

Status Group::checkRank(uint32_t rank) const {
  if (rank >= members_.size()) {
    return base::report(Status::InvalidArgument, "there is no rank {} in a group of {}", rank, members_.size());
  }
  return members_[rank].fault ? members_[rank].fault->report() : Status::Ok;
}

Status Group::check(const char* what, uint32_t rank, Place place, size_t bytes) const {
  if (place.window == nullptr || place.window->group != this) {
    return base::report(Status::InvalidArgument, "{} is in no window of this communicator", what);
  }
  const uint64_t size = rank == setup_.rank ? place.window->memory.bytes : place.window->remotes[rank].bytes;
  if (fitsIn(size, place.offset, bytes)) return Status::Ok;
  return base::report(Status::InvalidArgument, "{}, {} bytes at offset {}, is outside rank {}'s window of {} bytes",
                      what, bytes, place.offset, rank, size);
}

Operation& Group::make(Operation::Kind kind, Context& context, Request*& request) {
  Operation& operation = state_.operations.make(kind, &context);
  operation.testedInRound = round_;
  operations_.pushBack(operation);
  request = &operation;
  return operation;
}

// It leaves in the next round, perhaps together with others.
void Group::enqueue(Member& member, Operation& operation) {
  member.sender.enqueue(operation);
  if (!member.linked()) busy_.pushBack(member);
}

// NCCL tests all its requests between two calls of `progress`, so only a caller who does nothing else drives here.
Status Group::test(Operation& operation, bool& done) {
  const std::scoped_lock lock(mutex_);
  const auto awaited = [&] {
    const Operation* get =
        operation.kind == Operation::Kind::Flush ? getBefore(*operation.context, &operation) : nullptr;
    return get != nullptr ? get : &operation;
  };
  if (operation.testedInRound == round_ && awaited()->isUnfinished()) drive(true);
  operation.testedInRound = round_;
  const Operation& latest = *awaited();
  done = !latest.isUnfinished() && !latest.fault;
  if (latest.fault) return latest.fault->report();
  if (done) state_.operations.destroy(operation);
  return Status::Ok;
}

// One of that context that is unfinished or has failed. Without `end`, any such.
const Operation* Group::getBefore(const Context& context, const Operation* end) const {
  for (const Operation& operation : operations_) {
    if (&operation == end) break;
    const bool isOpen = operation.isUnfinished() || operation.fault;
    if (operation.kind == Operation::Kind::Get && operation.context == &context && isOpen) return &operation;
  }
  return nullptr;
}

}  // namespace weft::rma
