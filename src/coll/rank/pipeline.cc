#include "coll/rank/pipeline.h"

#include <algorithm>
#include <utility>

#include "base/assert.h"
#include "base/overlap.h"
#include "base/try.h"

namespace weft::coll {

void Pipeline::enqueue(Call& call) {
  call.bytesCut = 0;
  call.finished = false;
  calls_.pushBack(call);
  if (nextToCut_ == nullptr) nextToCut_ = &call;
}

Result<void> Pipeline::resume(const ShardPlan& plan, Reducers reducers, uint64_t from) {
  WEFT_ASSERT(reducers_.connections.empty(), "no result of the last epoch can land once the next has begun");
  const size_t ringSize = 2 * size_t{plan.maxInFlight};
  if (plan != plan_.value_or(plan) || from > finished_ || from < replayableFrom_ || cut_ - from > ringSize) {
    return fail(Status::InternalError, "the coordinator asks for shards that this rank does not have");
  }
  if (!plan_) {
    headers_ = WEFT_TRY(RegisteredBuffer::make(transport_, ringSize * ShardHeader::kBytes));
    ring_.resize(ringSize);
    plan_ = plan;
  }
  reducers_ = std::move(reducers);
  knownDead_.assign(reducers_.connections.size(), false);
  posted_ = completed_ = from;
  for (const auto& connection : reducers_.connections) connection->sendControl(Start{reducers_.slots, plan.shardLimit});
  return {};
}

void Pipeline::halt() {
  for (const auto& connection : reducers_.connections) connection->sendControl(Goodbye{});
  reducers_ = {};
  failure_.reset();
}

void Pipeline::markDead(size_t reducer) {
  reducers_.connections[reducer]->setError({Status::RemoteError, "its process has ended"});
  knownDead_[reducer] = true;
}

bool Pipeline::progress() {
  if (reducers_.connections.empty() || failure_) return false;
  bool moved = false;
  while (completeOldest()) moved = true;
  while (!failure_ && postNext()) moved = true;
  return moved;
}

bool Pipeline::uses(const UserRegistration& registration) const {
  const auto isUser = [&](const Call& call) { return call.input.uses(registration) || call.output.uses(registration); };
  return calls_.find(isUser) != nullptr;
}

bool Pipeline::postNext() {
  const uint64_t limit = std::min<uint64_t>(plan_->maxInFlight, reducers_.slots * reducers_.connections.size());
  const bool isReplay = posted_ < cut_;
  if (posted_ - completed_ >= limit || (!isReplay && nextToCut_ == nullptr)) return false;
  WEFT_ASSERT(!isReplay || posted_ >= replayableFrom_, "a shard is sent again only from a copy of its input");
  Shard& shard = ring_[posted_ % ring_.size()];
  if (Result<void> made = isReplay ? Result<void>() : cut(shard); !made) {
    failure_ = {std::nullopt, std::move(made.error())};
    return false;
  }
  post(shard);
  ++posted_;
  return true;
}

Result<void> Pipeline::cut(Shard& shard) {
  WEFT_ASSERT(cut_ - finished_ < plan_->maxInFlight, "shard k is sent only when every result up to k - W is here");
  Call& call = *nextToCut_;
  const uint64_t windowBytes = call.collective.windowBytes;
  const Range range{call.bytesCut, std::min<uint64_t>(plan_->shardBytes(windowBytes), windowBytes - call.bytesCut)};

  const Range input = inputOf(rank_, call.collective, range);
  const Range output = outputOf(rank_, call.collective, range);
  const std::optional<Extent> source = call.input.asOneExtent(input);
  const std::optional<Extent> target = call.output.asOneExtent(output);
  // Embedded reducers are never replaced, so they need a copy only in place: the result can arrive on one thread before
  // another has returned from sending the input. GPU memory is never copied, which would cost what offload gains.
  const bool inPlace = source && target && base::overlap({source->data, source->bytes}, {target->data, target->bytes});
  const bool keepCopy = (reducers_.own == nullptr || inPlace) && input.bytes > 0 && !call.input.onGpu();
  if (source && !keepCopy) {
    shard.input = *source;
    if (input.bytes > 0) replayableFrom_ = cut_ + 1;
  } else {
    shard.input = WEFT_TRY(stagingSpace(stagedInputs_, ring_.size(), input.bytes));
    call.input.gather(input, shard.input.data);
  }

  shard.output = target ? *target : WEFT_TRY(stagingSpace(stagedOutputs_, plan_->maxInFlight, output.bytes));
  shard.outputStaged = !target;
  shard.header = {.index = cut_++, .collective = call.collective, .range = range};
  shard.call = &call;
  call.bytesCut = range.end();
  if (call.bytesCut == windowBytes) nextToCut_ = calls_.after(call);
  return {};
}

Result<Extent> Pipeline::stagingSpace(std::unique_ptr<RegisteredBuffer>& ring, uint64_t places, uint64_t bytes) {
  if (!ring) ring = WEFT_TRY(RegisteredBuffer::make(transport_, places * plan_->shardLimit));
  return ring->at(cut_ % places * plan_->shardLimit, bytes);
}

// On a GPU, input and output may be the same memory. That is safe, since a reducer sends no result before it has the
// whole input.
void Pipeline::post(Shard& shard) {
  WEFT_ASSERT(shard.header.index == posted_, "the ring still holds every shard that must be sent again");
  Connection& connection = *reducers_.connections[posted_ % reducers_.connections.size()];
  shard.header.hasResult = shard.call == nullptr;
  const Extent header = headers_->at(posted_ % ring_.size() * ShardHeader::kBytes, ShardHeader::kBytes);
  base::Writer({header.data, header.bytes})(shard.header);

  const Extent output = shard.header.hasResult ? Extent{} : shard.output;
  const ReceiveBuffer buffer{output.data, output.bytes, kPayloadTag, output.registration};
  shard.result = connection.receive({&buffer, 1});
  shard.inputSent = connection.send(kPayloadTag, shard.input);
  shard.headerSent = connection.send(kHeaderTag, header);
}

bool Pipeline::completeOldest() {
  using enum TransferState;
  if (completed_ == posted_) return false;
  Shard& shard = ring_[completed_ % ring_.size()];
  const size_t reducer = completed_ % reducers_.connections.size();
  Connection& connection = *reducers_.connections[reducer];
  connection.progress();

  int size = -1;
  const TransferState result = connection.test(shard.result, &size);
  if (size >= 0 && static_cast<size_t>(size) != (shard.header.hasResult ? 0 : shard.output.bytes)) {
    connection.setError({Status::RemoteError, "a result has the wrong size"});
    shard.result.state = Failed;
    return true;
  }
  const TransferState header = connection.test(shard.headerSent);
  const TransferState input = connection.test(shard.inputSent);
  // A result proves that the sends arrived, even if the connection failed before they were confirmed.
  const bool sendFailed = result != Done && (header == Failed || input == Failed);
  if (result != Done || header == Pending || input == Pending) {
    if (result == Failed || sendFailed || knownDead_[reducer]) recordFailureOf(reducer);
    return false;
  }

  // A rank may exit once its call is done. So a call is not done until this rank's reducer has served the others.
  if (reducers_.own != nullptr && reducer == reducers_.ownIndex) {
    if (reducers_.own->delivered() == completedByOwnReducer_) return false;
    ++completedByOwnReducer_;
  }
  WEFT_ASSERT(shard.call != nullptr ? completed_ == finished_ : completed_ < finished_, "shards finish once, in order");
  if (shard.call != nullptr) finish(shard);
  ++completed_;
  return true;
}

void Pipeline::finish(Shard& shard) {
  Call& call = *std::exchange(shard.call, nullptr);
  const Range& range = shard.header.range;
  if (shard.outputStaged) call.output.scatter(outputOf(rank_, call.collective, range), shard.output.data);
  ++finished_;
  if (range.end() < call.collective.windowBytes) return;
  call.unlink();
  call.finished = true;
}

void Pipeline::recordFailureOf(size_t reducer) {
  Connection& connection = *reducers_.connections[reducer];
  const std::optional<End> end = connection.receiveControl<End>();
  if (!end && connection.awaitsLastMessage()) return;  // that may be the End, with the true reason
  failure_ = {reducer, *connection.error()};
  if (end) failure_ = {reducer, end->reason.error(), true};
  if (end && end->reason.status == Status::InvalidUsage) failure_->reducer.reset();
}

}  // namespace weft::coll
