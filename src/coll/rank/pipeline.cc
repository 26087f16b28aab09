#include "coll/rank/pipeline.h"

#include <algorithm>
#include <utility>

#include "base/assert.h"
#include "base/overlap.h"
#include "base/try.h"

namespace weft::coll {
namespace {

constexpr Time kIdleSpell = std::chrono::milliseconds(1);
// How exactly the balancer is told when a result came.
constexpr Time kTimingInterval = std::chrono::microseconds(100);

}  // namespace

void Pipeline::enqueue(Call& call) {
  call.bytesCut = 0;
  call.finished = false;
  calls_.pushBack(call);
  if (nextToCut_ == nullptr) nextToCut_ = &call;
}

Result<void> Pipeline::resume(const NewView& view, Reducers reducers) {
  WEFT_ASSERT(paths_.empty(), "no result of the last epoch can land once the next has begun");
  const ShardPlan& plan = view.plan;
  const uint64_t from = view.resumeFrom;
  const size_t ringSize = 2 * size_t{plan.maxInFlight};
  const bool fits = plan == plan_.value_or(plan) && from <= finished_ && finished_ <= view.cutByAll &&
                    view.cutByAll <= cut_ && cut_ - from <= ringSize;
  if (fits) takeBackFrom(view.cutByAll);
  if (!fits || from < replayableFrom_) {
    return fail(Status::InternalError, "the coordinator asks for shards that this rank does not have");
  }
  if (!plan_) {
    headers_ = WEFT_TRY(p2p::RegisteredBuffer::make(transport_, ringSize * ShardHeader::kBytes));
    ring_.resize(ringSize);
    plan_ = plan;
  }
  start_ = {view.slots, plan.shardLimit, view.pings};
  orders_.assign(1, {from, orderOfReducers(std::vector<Share>(reducers.connections.size(), 1))});
  for (auto& connection : reducers.connections) paths_.push_back({std::move(connection)});
  own_ = reducers.own;
  ownIndex_ = reducers.ownIndex;
  balancer_ = reducers.balancer;
  posted_ = completed_ = from;
  completedByOwnReducer_ = 0;
  paused_ = pinging_ = false;
  wasIdle_ = true;
  for (const Path& path : paths_) path.connection->sendControl(start_);
  return {};
}

// No result of these shards exists, so their inputs are still in the callers' buffers, even in place.
void Pipeline::takeBackFrom(uint64_t first) {
  while (cut_ > first) {
    Shard& shard = ring_[--cut_ % ring_.size()];
    nextToCut_ = std::exchange(shard.call, nullptr);
    nextToCut_->bytesCut = shard.header.range.offset;
  }
  replayableFrom_ = std::min(replayableFrom_, first);
}

void Pipeline::pause() {
  paused_ = true;
  for (Shard& shard : ring_) shard.postedAt.reset();
}

Result<void> Pipeline::reshare(const Reshare& reshare) {
  std::vector<uint16_t> order = orderOfReducers(reshare.shares.values);
  if (reshare.shares.values.size() != paths_.size() || order.empty() || reshare.from < cut_) {
    return fail(Status::InternalError, "the coordinator gives shares that do not fit");
  }
  orders_.push_back({reshare.from, std::move(order)});
  paused_ = false;
  return {};
}

void Pipeline::halt() {
  for (const Path& path : paths_) path.connection->sendControl(Goodbye{});
  paths_.clear();
  failure_.reset();
}

void Pipeline::markDead(size_t reducer) {
  paths_[reducer].connection->setError({Status::RemoteError, kProcessHasEnded});
  paths_[reducer].knownDead = true;
}

bool Pipeline::progress() {
  if (paths_.empty() || failure_) return false;
  bool moved = false;
  if (balancer_ != nullptr && completed_ < posted_) timeResults();
  while (completeOldest()) moved = true;
  if (moved && start_.pings) lastHeardAt_ = clock_.now();
  while (!failure_ && postNext()) moved = true;
  return moved;
}

bool Pipeline::uses(const UserRegistration& registration) const {
  const auto isUser = [&](const Call& call) { return call.input.uses(registration) || call.output.uses(registration); };
  return calls_.find(isUser) != nullptr;
}

bool Pipeline::postNext() {
  const bool isReplay = posted_ < cut_;
  if (posted_ - completed_ >= plan_->maxInFlight || (!isReplay && (nextToCut_ == nullptr || paused_))) return false;
  while (orders_.size() > 1 && orders_[1].from <= posted_) orders_.pop_front();
  const std::vector<uint16_t>& order = orders_.front().reducers;
  const uint16_t reducer = order[posted_ % order.size()];
  if (paths_[reducer].shardsInFlight >= start_.slots) return false;
  if (!isReplay && start_.pings && !reducersAreKnownAlive()) return false;
  WEFT_ASSERT(!isReplay || posted_ >= replayableFrom_, "a shard is sent again only from a copy of its input");
  Shard& shard = ring_[posted_ % ring_.size()];
  if (Result<void> made = isReplay ? Result<void>() : cut(shard); !made) {
    failure_ = {std::nullopt, std::move(made.error())};
    return false;
  }
  post(shard, reducer);
  ++posted_;
  return true;
}

// As far as the next shard needs that.
bool Pipeline::reducersAreKnownAlive() {
  wasIdle_ = wasIdle_ || (completed_ == posted_ && clock_.now() - lastHeardAt_ >= kIdleSpell);
  if (!wasIdle_ || !nextToCut_->input.onGpu()) return true;
  if (!std::exchange(pinging_, true)) {
    for (Path& path : paths_) {
      path.awaitsPing = true;
      path.connection->sendControl(Ping{});
    }
  }
  bool allAnswered = true;
  for (size_t reducer = 0; reducer < paths_.size() && !failure_; ++reducer) {
    Path& path = paths_[reducer];
    if (!path.awaitsPing) continue;
    path.connection->progress();
    readControl(path);
    if (path.end || path.connection->error()) recordFailureOf(reducer);
    allAnswered = allAnswered && !path.awaitsPing;
  }
  if (!allAnswered || failure_) return false;
  wasIdle_ = pinging_ = false;
  lastHeardAt_ = clock_.now();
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
  // Embedded reducers are replaced only when drained, so they need a copy only in place: the result can arrive on one
  // thread before another has returned from sending the input. GPU memory is never copied, which would cost what
  // offload gains.
  const bool inPlace = source && target && base::overlap({source->data, source->bytes}, {target->data, target->bytes});
  const bool keepCopy = (own_ == nullptr || inPlace) && input.bytes > 0 && !call.input.onGpu();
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

Result<Extent> Pipeline::stagingSpace(std::unique_ptr<p2p::RegisteredBuffer>& ring, uint64_t places, uint64_t bytes) {
  if (!ring) ring = WEFT_TRY(p2p::RegisteredBuffer::make(transport_, places * plan_->shardLimit));
  return ring->at(cut_ % places * plan_->shardLimit, bytes);
}

// On a GPU, input and output may be the same memory. That is safe, since a reducer sends no result before it has the
// whole input.
void Pipeline::post(Shard& shard, uint16_t reducer) {
  WEFT_ASSERT(shard.header.index == posted_, "the ring still holds every shard that must be sent again");
  Connection& connection = *paths_[reducer].connection;
  ++paths_[reducer].shardsInFlight;
  shard.reducer = reducer;
  // Only a steady flow of full shards shows an aggregator's rate.
  const bool isTimed = balancer_ != nullptr && !paused_ && orders_.size() == 1 &&
                       posted_ - completed_ >= paths_.size() && shard.header.range.bytes >= plan_->minShardBytes;
  shard.postedAt = isTimed ? std::optional(clock_.now()) : std::nullopt;
  shard.header.hasResult = shard.call == nullptr;
  const Extent header = headers_->at(posted_ % ring_.size() * ShardHeader::kBytes, ShardHeader::kBytes);
  base::Writer({header.data, header.bytes})(shard.header);

  const Extent output = shard.header.hasResult ? Extent{} : shard.output;
  const ReceiveBuffer buffer{output.data, output.bytes, kPayloadTag, output.registration};
  shard.result = connection.receive({&buffer, 1});
  shard.inputSent = connection.send(kPayloadTag, shard.input);
  shard.headerSent = connection.send(kHeaderTag, header);
}

TransferState Pipeline::testResult(Shard& shard) {
  Connection& connection = *paths_[shard.reducer].connection;
  int size = -1;
  connection.test(shard.result, &size);
  if (size < 0) return shard.result.state;
  if (static_cast<size_t>(size) != (shard.header.hasResult ? 0 : shard.output.bytes)) {
    connection.setError({Status::RemoteError, "a result has the wrong size"});
    shard.result.state = TransferState::Failed;
  } else if (shard.postedAt) {
    balancer_->noteResult(shard.reducer, *shard.postedAt, clock_.now());
  }
  return shard.result.state;
}

// Otherwise a result would be seen only after all earlier ones, and every aggregator would look like the slowest.
void Pipeline::timeResults() {
  const Time now = clock_.now();
  if (now - timedAt_ < kTimingInterval) return;
  timedAt_ = now;
  for (uint64_t index = completed_; index < posted_; ++index) {
    if (Shard& shard = ring_[index % ring_.size()]; shard.postedAt) testResult(shard);
  }
}

bool Pipeline::completeOldest() {
  using enum TransferState;
  if (completed_ == posted_) return false;
  Shard& shard = ring_[completed_ % ring_.size()];
  const size_t reducer = shard.reducer;
  Path& path = paths_[reducer];
  Connection& connection = *path.connection;
  connection.progress();

  const TransferState result = testResult(shard);
  const TransferState header = connection.test(shard.headerSent);
  const TransferState input = connection.test(shard.inputSent);
  // A result proves that the sends arrived, even if the connection failed before they were confirmed.
  const bool sendFailed = result != Done && (header == Failed || input == Failed);
  if (result != Done || header == Pending || input == Pending) {
    if (result == Failed || sendFailed || path.knownDead) recordFailureOf(reducer);
    return false;
  }

  // A rank may exit once its call is done. So a call is not done until this rank's reducer has served the others.
  if (own_ != nullptr && reducer == ownIndex_) {
    if (own_->delivered() == completedByOwnReducer_) return false;
    ++completedByOwnReducer_;
  }
  WEFT_ASSERT(shard.call != nullptr ? completed_ == finished_ : completed_ < finished_, "shards finish once, in order");
  if (shard.call != nullptr) finish(shard);
  --path.shardsInFlight;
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

void Pipeline::readControl(Path& path) {
  while (const auto message = path.connection->receiveControl()) {
    if (decode<Ping>(*message)) path.awaitsPing = false;
    if (!path.end) path.end = decode<End>(*message);
  }
}

void Pipeline::recordFailureOf(size_t reducer) {
  Path& path = paths_[reducer];
  readControl(path);
  if (path.end) {
    failure_ = {reducer, path.end->reason.error(), true};
    if (path.end->reason.status == Status::InvalidUsage) failure_->reducer.reset();
  } else if (!path.connection->awaitsLastMessage()) {  // that may be the End, with the true reason
    failure_ = {reducer, *path.connection->error()};
  }
}

}  // namespace weft::coll
