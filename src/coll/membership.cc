#include "coll/membership.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/log.h"

namespace weft::coll {
namespace {

// While shards flow, the coordinator and the lookout get a turn only this often.
constexpr Time kCheckInterval = std::chrono::milliseconds(2);
// Its wait for the ranks may start a whole patience after ours, and then they dial the reducers. This only ends the
// wait for a coordinator that has been stopped.
constexpr int kPatiencesForVerdict = 4;

}  // namespace

Membership::Membership(Setup setup, std::unique_ptr<Switchboard> board, std::vector<Handle> handles, size_t position,
                       Seat seat)
    : setup_(std::move(setup)),
      seat_(seat),
      handles_(std::move(handles)),
      position_(position),
      startedAt_(setup_.clock->now()),
      rankByPosition_(handles_.size()),
      board_(std::move(board)),
      toCoordinator_(board_->dial(handles_[0], Hello::Purpose::Coordination, seat)),
      pipeline_(*setup_.transport, seat) {
  if (position == 0) coordinator_.emplace(setup_, seat.ranks);
  reducer_.emplace(*setup_.transport, seat.ranks, std::numeric_limits<uint64_t>::max());
  toCoordinator_->tell(setup_.wishes);
}

bool Membership::advance() {
  bool moved = checkOnOthers();
  if (!ending_) moved = listen() || moved;
  if (!ending_ && (!formed() || scouts_)) form();
  if (ending_) {
    if (toCoordinator_ && (toCoordinator_->windDown() || !toCoordinator_->ready())) toCoordinator_.reset();
    return moved;
  }
  moved = reducer_->advance() || moved;
  moved = pipeline_.advance() || moved;
  if (pipeline_.setback() && !std::exchange(reported_, true)) reportSetback(*pipeline_.setback());
  if (!ending_ && closingAt_ && pipeline_.finished() >= *closingAt_) settle();
  return moved;
}

bool Membership::checkOnOthers() {
  const Time now = setup_.clock->now();
  if (now - checkedAt_ < kCheckInterval && !(coordinator_ && coordinator_->deciding())) return false;
  checkedAt_ = now;
  while (const std::optional<size_t> gone = pipeline_.busy() ? lookout_.poll() : std::nullopt) {
    pipeline_.writeOff(*gone, {Status::RemoteError, "its process has ended"});
  }
  if (!coordinator_) return false;
  const bool heard = coordinator_->advance();
  if (coordinator_->over()) coordinator_.reset();
  return heard;
}

void Membership::form() {
  while (std::optional<Switchboard::Call> call = board_->answer()) {
    if (call->hello.purpose == Hello::Purpose::Reduction) {
      admitToReducer(std::move(*call));
    } else if (coordinator_) {
      coordinator_->admit(call->hello.seat, std::move(call->line));
    }
  }
  if (scouts_ && !reported_ && scouts_->advance()) {
    Report report;
    report.epoch = epoch_;
    report.finished = pipeline_.finished();
    report.replayableFrom = pipeline_.replayableFrom();
    scouts_->describe(report);
    toCoordinator_->tell(report);
    reported_ = true;
  }
  const Time limit = toCoordinator_->ready() ? kPatiencesForVerdict * setup_.patience : setup_.patience;
  if (formed() || setup_.clock->now() - startedAt_ < limit) return;
  abandon({Status::RemoteError, base::format("rank {} had no answer from the first rank within {:g} s "
                                             "(WEFT_PEER_TIMEOUT): that one has not called connect, or is stopped",
                                             seat_.rank, seconds(limit))});
}

void Membership::admitToReducer(Switchboard::Call call) {
  const auto caller = std::find(handles_.begin(), handles_.end(), call.hello.returnTo);
  if (caller != handles_.end()) rankByPosition_[static_cast<size_t>(caller - handles_.begin())] = call.hello.seat.rank;
  reducer_->admit(call.hello.seat, std::move(call.line));
}

bool Membership::listen() {
  if (!toCoordinator_) return false;
  toCoordinator_->advance();
  if (const auto note = toCoordinator_->hear()) {
    const bool understood = dispatch<Muster, Verdict, Closing, End>(*note, [&](const auto& message) {
      this->on(message);
      return true;
    });
    if (!understood) abandon({Status::InternalError, "the first rank sent a malformed message"});
    return true;
  }
  if (!toCoordinator_->fault()) return false;
  // It may have been the one that left, and the last results can arrive without it.
  const bool canFinish = closingAt_ && !settled_ && !scouts_ && !pipeline_.setback();
  const Error error{Status::RemoteError, "the first rank is lost: " + toCoordinator_->fault()->message};
  toCoordinator_.reset();
  if (!canFinish) abandon(error);
  return false;
}

void Membership::on(const Muster& muster) {
  epoch_ = muster.epoch;
  reported_ = false;
  dropReducers();
  if (muster.embedded) {
    scouts_.emplace(setup_, *board_, seat_, handles_);
    return;
  }
  std::vector<Site> sites;
  if (!formed()) sites = setup_.aggregators;
  for (const auto& [id, site] : aggregators_) {
    if (id != muster.lost) sites.push_back(site);
  }
  const uint32_t limitBytes = formed() ? pipeline_.shape()->limitBytes : kLeastShardLimit;
  scouts_.emplace(setup_, *board_, seat_, sites, Knock{setup_.token, muster.group, epoch_, seat_.ranks, limitBytes});
}

void Membership::on(const Verdict& verdict) {
  const bool embedded = verdict.aggregators.values.empty();
  std::vector<Scouts::Scout> chosen;
  std::unique_ptr<fabric::Bootstrap> dialler;
  if (scouts_) {
    chosen = scouts_->take(verdict.aggregators.values);
    dialler = scouts_->takeDialler();
  }
  dropReducers();
  if (chosen.empty() || (embedded && chosen.size() != seat_.ranks)) {
    return abandon({Status::InternalError, "the first rank chose reducers that this one has not reached"});
  }
  Pipeline::Route route{{}, verdict.slots, verdict.from, embedded ? &*reducer_ : nullptr, position_};
  aggregators_.clear();
  lookout_.dialler = std::move(dialler);
  for (Scouts::Scout& scout : chosen) {
    lookout_.reducers.emplace(scout.socket, route.reducers.size());
    route.reducers.push_back(std::move(scout.line));
    if (!embedded) aggregators_.push_back({scout.id, std::move(scout.site)});
  }
  if (const Result<void> running = pipeline_.run(verdict.shape, std::move(route)); !running)
    return abandon(running.error());
  reported_ = false;
  mode_ =
      embedded ? "embedded reducers" : base::format("{} aggregator{}", chosen.size(), chosen.size() == 1 ? "" : "s");
  if (!verdict.warning.empty())
    base::warn("collnet: {}. The group goes on with {}", base::printable(verdict.warning), mode_);
}

void Membership::on(const Closing& closing) { closingAt_ = closing.finished; }

void Membership::on(const End& end) {
  endedInOrder_ = end.orderly;
  stop(end.reason.error());
}

// It is left to the coordinator to end the group, since it may know of an earlier cause.
void Membership::reportSetback(const Pipeline::Setback& setback) {
  Trouble trouble{epoch_, kNoAggregator, Reason::of(setback.error)};
  if (setback.reducer && !aggregators_.empty()) {
    const auto& [id, site] = aggregators_[*setback.reducer];
    trouble.culprit = id;
    trouble.reason = Reason::of({Status::RemoteError, base::format("rank {} lost the aggregator at {} ({})", seat_.rank,
                                                                   site.name, setback.error.message)});
  } else if (setback.reducer && closingAt_ && pipeline_.finished() >= *closingAt_) {
    return;  // a collective that the leaver never started must not cut short the others' last ones
  } else if (setback.reducer && !setback.explained) {
    // This may reach the coordinator before that rank's own account does.
    trouble.reason =
        Reason::of({setback.error.status,
                    base::format("rank {} is lost: {}", rankByPosition_[*setback.reducer], setback.error.message)});
  }
  if (!toCoordinator_) return stop(trouble.reason.error());
  toCoordinator_->tell(trouble);
}

void Membership::settle() {
  if (!toCoordinator_) return stop({Status::RemoteError, "a rank has closed its communicator"});
  if (!std::exchange(settled_, true)) toCoordinator_->tell(Settled{});
}

void Membership::leave() {
  if (ending_ || std::exchange(settled_, true)) return;
  closingAt_ = pipeline_.finished();
  // The process may end before a note to itself would arrive.
  if (coordinator_) return coordinator_->on(seat_.rank, Leaving{*closingAt_});
  if (toCoordinator_) toCoordinator_->tell(Leaving{*closingAt_});
}

void Membership::abandon(const Error& error) {
  if (ending_) return;
  if (coordinator_) coordinator_->end(error);
  if (toCoordinator_) toCoordinator_->tell(Trouble{epoch_, kNoAggregator, Reason::of(error)});
  stop(error);
}

void Membership::stop(Error error) {
  ending_ = std::move(error);
  dropReducers();
  reducer_.reset();
  board_.reset();
}

void Membership::dropReducers() {
  pipeline_.halt();
  lookout_ = {};
  if (scouts_) scouts_->dismiss();
  scouts_.reset();
}

}  // namespace weft::coll
