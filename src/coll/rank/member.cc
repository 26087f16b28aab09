#include "coll/rank/member.h"

#include <algorithm>
#include <utility>

#include "base/assert.h"
#include "base/log.h"

namespace weft::coll {
namespace {

// While shards flow, the coordinator and the aggregators' sockets are polled only this often.
constexpr Time kPollInterval = std::chrono::milliseconds(2);
// How many connect timeouts a rank waits for the first NewView. A running coordinator decides sooner: it may start one
// timeout after this rank, waits one for the Joins, and gets the ConnectReports within another.
constexpr int kTimeoutsForFirstView = 4;

}  // namespace

Member::Member(Setup setup, std::unique_ptr<Connector> connector)
    : setup_(std::move(setup)),
      connector_(std::move(connector)),
      toCoordinator_(connector_->connect(setup_.handles[0], Hello::Purpose::Coordination, setup_.self)),
      rankByHandle_(setup_.self.ranks),
      pipeline_(*setup_.transport, *setup_.clock, setup_.self.rank) {
  if (setup_.ownHandle == 0)
    coordinator_.emplace(*setup_.clock, setup_.self.ranks, setup_.groupId, setup_.connectTimeout, setup_.closeTimeout);
  reducer_.emplace(*setup_.transport, setup_.self.ranks, UINT64_MAX);
  toCoordinator_->sendControl(setup_.join);
}

bool Member::isLegal(State from, State to) {
  using enum State;
  if (from == EndedInOrder || from == Failed) return false;
  return to == EndedInOrder || to == Failed ||          // End, or a local abort
         (to == Connecting && from != Connecting) ||    // Reconfigure
         (to == AwaitingView && from == Connecting) ||  // every reducer has answered, or the time is up
         (to == Running && from == AwaitingView) ||     // NewView
         (to == Suspended && from == Running);          // the pipeline has failed, or has drained
}

void Member::enter(State next) {
  WEFT_ASSERT(isLegal(state_, next), "a member makes only legal transitions");
  state_ = next;
}

bool Member::progress() {
  bool moved = pollWatchAndCoordinator();
  if (!ended()) moved = receiveFromCoordinator() || moved;
  if (state_ == State::Joining || state_ == State::Connecting || state_ == State::AwaitingView) progressConnecting();
  if (ended()) {
    if (toCoordinator_ && (toCoordinator_->drain() || !toCoordinator_->ready())) toCoordinator_.reset();
    return moved;
  }
  moved = reducer_->progress() || moved;
  moved = pipeline_.progress() || moved;
  if (state_ == State::Running && drainTo_ && pipeline_.completed() >= *drainTo_ && toCoordinator_) {
    enter(State::Suspended);  // so that it reports no failure when the others disconnect
    toCoordinator_->sendControl(Drained{epoch_});
  }
  if (state_ == State::Running && pipeline_.failure()) reportFailure(*pipeline_.failure());
  if (ended() || !caughtUp()) return moved;
  if (!toCoordinator_) {
    stop({Status::RemoteError, "a rank has closed its communicator"});
  } else if (!std::exchange(reportedCaughtUp_, true)) {
    toCoordinator_->sendControl(CaughtUp{});
  }
  return moved;
}

bool Member::pollWatchAndCoordinator() {
  const Time now = setup_.clock->now();
  const bool ranksAreWaiting = coordinator_ && coordinator_->state() != Coordinator::State::Running;
  if (now - lastPolledAt_ < kPollInterval && !ranksAreWaiting) return false;
  lastPolledAt_ = now;
  if (state_ == State::Running && watch_) pollWatch(now);
  if (!coordinator_) return false;
  if (state_ == State::Running && balancer_ && !ranksAreWaiting && !finalShardCount_) {
    if (auto shares = balancer_->review(now)) coordinator_->changeShares(std::move(*shares));
  }
  const bool received = coordinator_->progress();
  // End reaches only ranks that have connected. This rank can learn the reason even if it has not.
  const bool connected = state_ != State::Joining || toCoordinator_->ready();
  if (!connected && coordinator_->state() == Coordinator::State::Ended) stop(coordinator_->endReason());
  if (coordinator_->done()) coordinator_.reset();
  return received;
}

void Member::pollWatch(Time now) {
  while (const std::optional<AggregatorWatch::News> news = watch_->poll(now)) {
    const auto found = std::ranges::find(aggregators_, news->aggregator, &AggregatorInfo::id);
    if (news->hasEnded) pipeline_.markDead(static_cast<size_t>(found - aggregators_.begin()));
    const std::string warning = describeLoss(*found, news->hasEnded ? kProcessHasEnded : kToldToStop);
    if (toCoordinator_) toCoordinator_->sendControl(Departure{epoch_, found->id, warning.substr(0, kMaxReasonBytes)});
  }
  std::vector<AggregatorId> candidates = watch_->candidates(now);
  if (candidates == candidates_ || !toCoordinator_) return;
  candidates_ = std::move(candidates);
  toCoordinator_->sendControl(Candidates{epoch_, {candidates_}});
}

void Member::progressConnecting() {
  while (std::optional<Connector::Accepted> accepted = connector_->accept()) {
    auto& [hello, connection] = *accepted;
    if (hello.purpose == Hello::Purpose::Reduction) {
      if (const auto index = setup_.indexOf(hello.replyTo)) rankByHandle_[*index] = hello.sender.rank;
      reducer_->addRank(hello.sender, std::move(connection));
    } else if (coordinator_) {
      coordinator_->addRank(hello.sender, std::move(connection));
    }
  }
  if (state_ == State::Connecting && reducerConnector_->progress()) {
    ConnectReport report = reducerConnector_->report();
    report.epoch = epoch_;
    report.finished = pipeline_.finished();
    report.cut = pipeline_.shardsCut();
    report.replayableFrom = pipeline_.replayableFrom();
    toCoordinator_->sendControl(report);
    enter(State::AwaitingView);
    for (const ReducerConnector::Target& target : reducerConnector_->targets()) {
      if (!embedded_) watch_->noteTried(target.info);
    }
  }
  const Time limit = (toCoordinator_->ready() ? kTimeoutsForFirstView : 1) * setup_.connectTimeout;
  if (formed() || setup_.clock->now() - startedAt_ < limit) return;
  abort({Status::RemoteError, base::format("rank {} had no answer from the first rank within {:g} s "
                                           "(WEFT_PEER_TIMEOUT): that one has not called connect, or is stopped",
                                           setup_.self.rank, seconds(limit))});
}

bool Member::receiveFromCoordinator() {
  if (!toCoordinator_) return false;
  toCoordinator_->progress();
  if (const auto bytes = toCoordinator_->receiveControl()) {
    if (!dispatch<Reconfigure, NewView, Pause, Reshare, Drain, Closing, End>(
            *bytes, [&](const auto& message) { this->on(message); })) {
      abort({Status::InternalError, "the first rank sent a malformed message"});
    }
    return true;
  }
  if (!toCoordinator_->error()) return false;
  // The first rank may have left and exited. This rank's last results can still arrive without a coordinator.
  const bool canFinish = finalShardCount_ && !reportedCaughtUp_ && state_ == State::Running && !pipeline_.failure();
  const Error error{Status::RemoteError, "the first rank is lost: " + toCoordinator_->error()->message};
  toCoordinator_.reset();
  if (!canFinish) abort(error);
  return false;
}

void Member::on(const Reconfigure& reconfigure) {
  WEFT_ASSERT(reconfigure.epoch == epoch_ + 1, "a member takes part in every epoch, in order");
  enter(State::Connecting);
  epoch_ = reconfigure.epoch;
  group_ = reconfigure.group;
  disconnectReducers();
  // No rank can connect to the new reducer before this one has sent its next ConnectReport.
  if (std::exchange(embedded_, reconfigure.embedded))
    reducer_.emplace(*setup_.transport, setup_.self.ranks, UINT64_MAX);
  reducerConnector_.emplace(setup_, *connector_);
  if (embedded_) return reducerConnector_->connectToRanks(formed() ? setup_.closeTimeout : Time{});
  if (!watch_) watch_.emplace(setup_);
  reducerConnector_->connectToAggregators(watch_->find(reconfigure.aggregators.values),
                                          {.group = group_,
                                           .epoch = epoch_,
                                           .ranks = setup_.self.ranks,
                                           .shardLimit = formed() ? pipeline_.plan()->shardLimit : kMinShardLimit,
                                           .slots = mostSlots_,
                                           .sender = setup_.identity});
}

void Member::on(const NewView& view) {
  const Time now = setup_.clock->now();
  std::vector<ReducerConnector::Target> chosen;
  if (state_ == State::AwaitingView) chosen = reducerConnector_->take(view.aggregators.values);
  disconnectReducers();
  if (chosen.empty() || embedded_ != view.aggregators.values.empty()) {
    return abort({Status::InternalError, "the first rank chose reducers that this one has not reached"});
  }
  if (coordinator_ && !embedded_ && chosen.size() > 1) balancer_.emplace(chosen.size(), now);
  Pipeline::Reducers reducers{
      {}, embedded_ ? &*reducer_ : nullptr, setup_.ownHandle, balancer_ ? &*balancer_ : nullptr};
  aggregators_.clear();
  for (ReducerConnector::Target& target : chosen) {
    reducers.connections.push_back(std::move(target.connection));
    if (!embedded_) aggregators_.push_back(std::move(target.info));
  }
  if (!embedded_) mostSlots_ = std::max(mostSlots_, view.slots);
  const bool isFirst = !formed();
  if (isFirst) firstAggregators_ = view.plan.isShortOfMemory() ? 0 : aggregators_.size();
  const Result<void> resumed = pipeline_.resume(view, std::move(reducers));
  if (!resumed) return abort(resumed.error());
  enter(State::Running);
  if (watch_) watch_->noteView(view.aggregators.values, now);
  mode_ =
      embedded_ ? "embedded reducers" : base::format("{} aggregator{}", chosen.size(), chosen.size() == 1 ? "" : "s");
  // A warning at connect is about the host's settings or reach, and so reads alike for all groups.
  const std::string name = isFirst ? "" : base::format(" (group {})", nameOfGroup(group_));
  if (!view.warning.empty()) {
    base::warn("collnet: {}. The group goes on with {}{}", base::printable(view.warning), mode_, name);
  } else if (!isFirst) {
    base::info("collnet: an aggregator is back. The group goes on with {}{}", mode_, name);
  }
}

void Member::on(const Pause& /*pause*/) {
  pipeline_.pause();
  toCoordinator_->sendControl(Paused{epoch_, pipeline_.shardsCut()});
}

void Member::on(const Reshare& reshare) {
  if (const Result<void> applied = pipeline_.reshare(reshare); !applied) return abort(applied.error());
  std::vector<std::string> slow;
  for (size_t i = 0; i < aggregators_.size(); ++i) {
    if (reshare.shares.values[i] <= kFullShare / 2) slow.push_back(aggregators_[i].name);
  }
  if (std::exchange(slowAggregators_, slow) == slow || slow.empty()) return;
  base::info("collnet: group {} gives half a share or less to slow aggregators: {}", nameOfGroup(group_),
             base::join(slow));
}

std::string Member::describeLoss(const AggregatorInfo& aggregator, std::string_view cause) const {
  return base::format("rank {} lost the aggregator at {} ({})", setup_.self.rank, aggregator.name, cause);
}

// A member does not end the group on its own failure, since the coordinator may know of an earlier cause.
void Member::reportFailure(const Pipeline::Failure& failure) {
  enter(State::Suspended);
  Error error = failure.error;
  AggregatorId lost = kNoAggregator;
  if (failure.reducer && !aggregators_.empty()) {
    lost = aggregators_[*failure.reducer].id;
    error = {Status::RemoteError, describeLoss(aggregators_[*failure.reducer], error.message)};
  } else if (failure.reducer && caughtUp()) {
    return;  // the rank that left never started this call, and a report would cut short the others' last results
  } else if (failure.reducer && !failure.reducerGaveReason) {
    // Name the rank, since this report may reach the coordinator before that rank's own.
    error.message = base::format("rank {} is lost: {}", rankByHandle_[*failure.reducer], error.message);
  }
  if (!toCoordinator_) return stop(Reason::of(error).error());
  toCoordinator_->sendControl(FailureReport{epoch_, lost, Reason::of(error)});
}

void Member::leave() {
  if (ended() || std::exchange(reportedCaughtUp_, true)) return;
  finalShardCount_ = pipeline_.finished();
  // A direct call, since the process may exit before a message to itself would arrive.
  if (coordinator_) return coordinator_->on(setup_.self.rank, Leaving{*finalShardCount_});
  if (toCoordinator_) toCoordinator_->sendControl(Leaving{*finalShardCount_});
}

void Member::abort(const Error& error) {
  if (ended()) return;
  if (coordinator_) coordinator_->end(error);
  if (toCoordinator_) toCoordinator_->sendControl(FailureReport{epoch_, kNoAggregator, Reason::of(error)});
  stop(error);
}

void Member::stop(Error reason, State next) {
  enter(next);
  endReason_ = std::move(reason);
  disconnectReducers();
  watch_.reset();
  reducer_.reset();
  connector_.reset();
}

void Member::disconnectReducers() {
  pipeline_.halt();
  balancer_.reset();
  drainTo_.reset();
  candidates_.clear();
  if (reducerConnector_) reducerConnector_->sayGoodbye();
  reducerConnector_.reset();
}

}  // namespace weft::coll
