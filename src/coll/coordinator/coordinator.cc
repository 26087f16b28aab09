#include "coll/coordinator/coordinator.h"

#include <algorithm>
#include <utility>

#include "base/assert.h"
#include "coll/gain.h"

namespace weft::coll {
namespace {

constexpr uint64_t kEmbeddedReducerBytes = uint64_t{40} << 20;
constexpr size_t kMaxRanksNamed = 8;

}  // namespace

Coordinator::Coordinator(fabric::Clock& clock, uint32_t ranks, uint64_t groupId, Time connectTimeout, Time closeTimeout)
    : clock_(clock),
      groupId_(groupId),
      connectTimeout_(connectTimeout),
      closeTimeout_(closeTimeout),
      deadline_(clock.now() + connectTimeout),
      ranks_(ranks) {}

void Coordinator::enter(State next) {
  WEFT_ASSERT(state_ != State::Ended && next != State::Joining, "a group forms once and ends once");
  WEFT_ASSERT(next != State::Running || state_ == State::Reconfiguring || state_ == State::Pausing,
              "ranks go on only after a NewView or a Reshare");
  WEFT_ASSERT(
      (next != State::Pausing || state_ == State::Running) && (next != State::Draining || state_ == State::Pausing),
      "a drain follows a pause of running ranks");
  state_ = next;
}

template <class Predicate>
std::optional<uint32_t> Coordinator::findRank(Predicate holds) const {
  const auto found = std::find_if(ranks_.begin(), ranks_.end(), holds);
  return found == ranks_.end() ? std::nullopt : std::optional(static_cast<uint32_t>(found - ranks_.begin()));
}

template <class Message>
void Coordinator::broadcast(const Message& message) {
  for (Rank& rank : ranks_) {
    if (rank.connection) rank.connection->sendControl(message);
  }
}

void Coordinator::addRank(const RankInfo& sender, std::unique_ptr<Connection> connection) {
  if (state_ != State::Joining) return;
  if (sender.ranks != ranks_.size() || sender.rank >= ranks_.size() || ranks_[sender.rank].connection) {
    return end({Status::InvalidUsage, base::format("a caller says that it is rank {} of {}, which does not fit in with "
                                                   "the other ranks of {}",
                                                   sender.rank, sender.ranks, ranks_.size())});
  }
  ranks_[sender.rank].connection = std::move(connection);
}

bool Coordinator::progress() {
  bool received = false;
  for (uint32_t rank = 0; rank < ranks_.size(); ++rank) received = receiveFrom(rank) || received;

  if (state_ == State::Joining) {
    if (!findRank([](const Rank& rank) { return !rank.join; })) {
      chooseMode();
    } else if (clock_.now() > deadline_) {
      end({Status::RemoteError, base::format("rank {} did not call connect, or could not get through, within {:g} s "
                                             "(WEFT_PEER_TIMEOUT); see its log",
                                             namesOfAbsent(), seconds(connectTimeout_))});
    }
  }
  if (state_ == State::Reconfiguring) {
    if (const auto gone = findRank([](const Rank& rank) { return rank.disconnected; })) {
      end({Status::RemoteError, base::format("{}, and rank {}, whose input is needed again, has exited",
                                             warning_.empty() ? "the reducers are changing" : warning_, *gone)});
    } else if (!findRank([](const Rank& rank) { return !rank.report; })) {
      chooseReducers();
    } else if (!plan_ && clock_.now() > deadline_) {
      end({Status::RemoteError, base::format("rank {} fell silent while connecting; is it stopped?", namesOfAbsent())});
    }
  }
  progressChange();
  if (allCaughtUp()) end({Status::RemoteError, base::format("rank {} has closed its communicator", *firstLeaver_)});
  return received;
}

bool Coordinator::receiveFrom(uint32_t rank) {
  std::unique_ptr<Connection>& connection = ranks_[rank].connection;
  if (!connection) return false;
  if (state_ == State::Ended) {
    if (connection->shutDown()) connection.reset();
    return false;
  }
  connection->progress();
  if (const auto bytes = connection->receiveControl()) {
    const auto handle = [&](const auto& message) { this->on(rank, message); };
    if (!dispatch<Join, ConnectReport, FailureReport, Departure, Candidates, Paused, Drained, Leaving, CaughtUp>(
            *bytes, handle)) {
      end({Status::InternalError, base::format("rank {} sent a malformed message", rank)});
    }
    return true;
  }
  if (!connection->error()) return false;
  // A rank that has caught up is needed again only if an aggregator is lost.
  if (!ranks_[rank].caughtUp) {
    end({Status::RemoteError, base::format("rank {} is lost: {}", rank, connection->error()->message)});
  }
  ranks_[rank].disconnected = true;
  connection.reset();
  return false;
}

void Coordinator::end(const Error& error) {
  if (state_ == State::Ended) return;
  enter(State::Ended);
  endReason_ = error;
  broadcast(End{Reason::of(error), allCaughtUp()});
}

bool Coordinator::allCaughtUp() const {
  return firstLeaver_ && !findRank([](const Rank& rank) { return !rank.caughtUp; });
}

bool Coordinator::done() const {
  return state_ == State::Ended && !findRank([](const Rank& rank) { return rank.connection != nullptr; });
}

void Coordinator::on(uint32_t rank, const ConnectReport& report) {
  if (report.epoch == epoch_) ranks_[rank].report = report;
}

// No rank disconnects from a reducer before a Reconfigure, so an epoch's first report is of a real loss. Later ones
// are ignored, since the ranks that obey that Reconfigure make healthy reducers end too.
void Coordinator::on(uint32_t rank, const FailureReport& report) {
  if (report.lost == kNoAggregator) return end(report.reason.error());
  if (!hasView(report.epoch) || embedded_ || ranks_[rank].caughtUp) return;
  departed_.emplace(report.lost, report.reason.error().message);
  changeReducers();
}

void Coordinator::on(uint32_t /*rank*/, const Departure& departure) {
  if (hasView(departure.epoch)) departed_.emplace(departure.aggregator, base::printable(departure.warning));
}

void Coordinator::on(uint32_t rank, const Candidates& candidates) {
  if (!hasView(candidates.epoch) || (state_ != State::Running && !newcomers_.empty())) return;  // a change has begun
  newcomers_ = candidates.aggregators.values;
  ranks_[rank].candidates = {newcomers_.begin(), newcomers_.end()};
  std::erase_if(newcomers_, [&](AggregatorId id) {
    return findRank([&](const Rank& other) { return !other.candidates.contains(id); }).has_value();
  });
}

void Coordinator::on(uint32_t rank, const Paused& paused) {
  if (hasView(paused.epoch)) ranks_[rank].pausedAt = paused.cut;
}

void Coordinator::on(uint32_t rank, const Drained& drained) {
  if (hasView(drained.epoch)) ranks_[rank].drained = true;
}

bool Coordinator::hasView(uint32_t epoch) const {
  return epoch == epoch_ && (state_ == State::Running || state_ == State::Pausing || state_ == State::Draining);
}

// A change that no failure forces waits until nothing needs to be sent again, so it also suits inputs without a copy.
// Once a rank has left, every shard that can still complete has been sent, and a change would gain nothing.
void Coordinator::progressChange() {
  if (firstLeaver_) return;
  if (state_ == State::Running && reducersAreToChange()) pause();
  if (state_ == State::Pausing && !findRank([](const Rank& rank) { return !rank.pausedAt; })) endPause();
  if (state_ == State::Draining && !findRank([](const Rank& rank) { return !rank.drained; })) changeReducers();
}

void Coordinator::changeShares(std::vector<Share> shares) {
  nextShares_ = std::move(shares);
  pause();
}

void Coordinator::pause() {
  enter(State::Pausing);
  for (Rank& rank : ranks_) {
    rank.pausedAt.reset();
    rank.drained = false;
  }
  broadcast(Pause{});
}

// Draining only to the slowest rank's place waits for no caller. What others have sent beyond it has no result
// anywhere.
void Coordinator::endPause() {
  const auto [slowest, fastest] = std::ranges::minmax_element(ranks_, {}, &Rank::pausedAt);
  if (reducersAreToChange()) {
    enter(State::Draining);
    return broadcast(Drain{*slowest->pausedAt});
  }
  enter(State::Running);
  broadcast(Reshare{*fastest->pausedAt, {std::exchange(nextShares_, {})}});
}

void Coordinator::changeReducers() {
  std::vector<AggregatorId> next = view_;
  std::erase_if(next, [&](AggregatorId id) { return departed_.contains(id); });
  next.insert(next.end(), newcomers_.begin(), newcomers_.end());
  for (const auto& [id, warning] : departed_) warning_ += (warning_.empty() ? "" : "; ") + warning;
  const bool embedded = next.empty();
  reconfigure(embedded, {std::move(next)});
}

void Coordinator::on(uint32_t rank, const Leaving& leaving) {
  ranks_[rank].caughtUp = true;
  if (firstLeaver_) return;
  firstLeaver_ = rank;
  broadcast(Closing{leaving.finished});
}

void Coordinator::chooseMode() {
  using base::CollNetMode;
  if (const auto off = findRank([](const Rank& rank) { return rank.join->mode == CollNetMode::Off; })) {
    return end({Status::InvalidUsage, base::format("rank {} has WEFT_COLLNET=off", *off)});
  }
  if (const auto untuned = findRank([](const Rank& rank) { return rank.join->lacksTuner; })) {
    return end(
        {Status::InvalidUsage,
         base::format("the NCCL of rank {} does not use Weft's tuner, and would give CollNet even the calls that "
                      "it slows down. To have it anyway, name it in NCCL_ALGO",
                      *untuned)});
  }
  // A node's other ranks are not in the group, so their tuners go by the settings. Unequal plans would hang the job.
  const auto gainOf = [&](const Rank& rank) { return fractionOfRingTime(ranks_.size(), rank.join->aggregators); };
  if (const auto other = findRank([&](const Rank& rank) { return gainOf(rank) != gainOf(ranks_[0]); })) {
    return end({Status::InvalidUsage,
                base::format("rank 0 is set to use {} aggregators, but rank {} to use {}. Give all ranks the same "
                             "WEFT_AGGREGATORS and WEFT_COLLNET",
                             ranks_[0].join->aggregators, *other, ranks_[*other].join->aggregators)});
  }
  if (const auto other =
          findRank([&](const Rank& rank) { return rank.join->wantsTrial != ranks_[0].join->wantsTrial; })) {
    return end({Status::InvalidUsage,
                base::format("ranks 0 and {} would choose CollNet for different calls. Give all ranks the same "
                             "NCCL_ALGO, and the same build of NCCL",
                             *other)});
  }
  if (findRank([](const Rank& rank) { return rank.join->aggregators > 0; })) return reconfigure(false);
  const auto automatic = [](const Rank& rank) { return rank.join->mode == CollNetMode::Auto; };
  const auto gpu = findRank([](const Rank& rank) { return rank.join->takesGpuMemory; });
  if (!gpu || !findRank(automatic)) return reconfigure(true);
  end({Status::InvalidUsage,
       base::format("the device of rank {} takes GPU memory, where NCCL's ring is faster than reducers inside "
                    "the ranks. Set WEFT_AGGREGATORS, or WEFT_COLLNET=embedded on every rank",
                    *gpu)});
}

void Coordinator::reconfigure(bool embedded, AggregatorIds aggregators) {
  WEFT_ASSERT(!embedded_ || (state_ == State::Draining && !embedded),
              "only aggregators replace embedded reducers, once those are drained");
  enter(State::Reconfiguring);
  embedded_ = embedded;
  // A running rank reports within half of this.
  deadline_ = clock_.now() + 2 * (connectTimeout_ + (plan_ ? closeTimeout_ : Time{}));
  for (Rank& rank : ranks_) {
    rank.report.reset();
    rank.candidates.clear();
  }
  departed_.clear();
  newcomers_.clear();
  nextShares_.clear();
  broadcast(Reconfigure{++epoch_, groupId_, embedded, std::move(aggregators)});
}

void Coordinator::chooseReducers() {
  const auto complaintOf = [&](uint32_t rank) {
    return base::format("rank {} cannot use {}", rank, base::printable(ranks_[rank].report->unreached));
  };
  const auto missed = findRank([](const Rank& rank) { return !rank.report->unreached.empty(); });
  if (embedded_) return missed ? end({Status::RemoteError, complaintOf(*missed)}) : sendView({}, kEmbeddedReducerBytes);

  const auto refused = findRank([](const Rank& rank) { return rank.report->wrongToken; });
  if (refused && !plan_) return end({Status::InvalidUsage, complaintOf(*refused)});
  std::vector<AggregatorId> common = ranks_[0].report->reached.values;
  for (const Rank& rank : ranks_) {
    const std::set<AggregatorId> reached(rank.report->reached.values.begin(), rank.report->reached.values.end());
    std::erase_if(common, [&](AggregatorId id) { return !reached.contains(id); });
  }
  const auto reachedMore = [&](const Rank& rank) { return rank.report->reached.values.size() > common.size(); };
  if (missed) {
    warning_ += (warning_.empty() ? "" : "; ") + complaintOf(*missed);
  } else if (!plan_ && (common.empty() || findRank(reachedMore))) {
    warning_ = "the ranks' WEFT_AGGREGATORS differ";
  }
  if (!common.empty()) return sendView({std::move(common)}, lowestReported(&ConnectReport::reducerBytes));
  if (plan_) return reconfigure(true);
  end({Status::RemoteError, "no aggregator serves every rank: " + warning_});
}

uint64_t Coordinator::lowestReported(uint64_t ConnectReport::*field) const {
  uint64_t lowest = UINT64_MAX;
  for (const Rank& rank : ranks_) lowest = std::min(lowest, (*rank.report).*field);
  return lowest;
}

void Coordinator::sendView(AggregatorIds aggregators, uint64_t reducerBytes) {
  const uint64_t resumeFrom = lowestReported(&ConnectReport::finished);
  const uint64_t cutByAll = lowestReported(&ConnectReport::cut);
  if (resumeFrom < cutByAll && findRank([&](const Rank& rank) { return rank.report->replayableFrom > resumeFrom; })) {
    return end({Status::RemoteError, warning_ + ". Its shards cannot move, since Weft keeps no copy of GPU memory"});
  }
  const Resources resources{
      .ranks = static_cast<uint32_t>(ranks_.size()),
      .reducers = static_cast<uint32_t>(embedded_ ? ranks_.size() : aggregators.values.size()),
      .reducerBytes = reducerBytes,
      .prefersBulk = findRank([](const Rank& rank) { return rank.join->prefersBulk; }).has_value(),
  };
  if (plan_ && !embedded_ && 2 * (reducerBytes / slotBytes(resources.ranks, plan_->shardLimit)) < firstSlots_) {
    warning_ +=
        (warning_.empty() ? "" : "; ") + std::string("an aggregator is short of --memory, which slows the group");
  }
  if (!plan_) plan_ = choosePlan(resources);
  if (!plan_) {
    return end({Status::SystemError, base::format("{} ranks need more than the {} bytes that a reducer has for them",
                                                  resources.ranks, reducerBytes)});
  }
  WEFT_ASSERT(!findRank([&](const Rank& rank) { return rank.report->finished > resumeFrom + plan_->maxInFlight; }),
              "no rank is more than maxInFlight shards ahead of another");
  enter(State::Running);
  view_ = aggregators.values;
  if (firstSlots_ == 0) firstSlots_ = slotsFor(*plan_, resources);
  const bool pings = !embedded_ && findRank([](const Rank& rank) { return rank.join->takesGpuMemory; });
  broadcast(NewView{std::move(aggregators), *plan_, slotsFor(*plan_, resources), resumeFrom,
                    std::exchange(warning_, {}).substr(0, kMaxReasonBytes), cutByAll, pings});
}

std::string Coordinator::namesOfAbsent() const {
  std::vector<std::string> names;
  for (uint32_t rank = 0; rank < ranks_.size() && names.size() <= kMaxRanksNamed; ++rank) {
    const bool absent = state_ == State::Joining ? !ranks_[rank].join : !ranks_[rank].report;
    if (absent) names.push_back(names.size() < kMaxRanksNamed ? std::to_string(rank) : "and more");
  }
  return base::join(names);
}

}  // namespace weft::coll
