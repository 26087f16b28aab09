#include "coll/coordinator.h"

#include <algorithm>
#include <limits>
#include <set>
#include <utility>

#include "base/text.h"

namespace weft::coll {
namespace {

constexpr uint64_t kEmbeddedReducerBytes = uint64_t{40} << 20;
constexpr size_t kMostRanksNamed = 8;

}  // namespace

Coordinator::Coordinator(const Setup& setup, uint32_t ranks)
    : setup_(setup), deadline_(setup.clock->now() + setup.patience), ranks_(ranks) {}

void Coordinator::admit(const Seat& seat, std::unique_ptr<Line> line) {
  if (phase_ != Phase::Joining) return;
  if (seat.ranks != ranks_.size() || seat.rank >= ranks_.size() || ranks_[seat.rank].line) {
    return end({Status::InvalidUsage, base::format("a caller says that it is rank {} of {}, which does not fit in with "
                                                   "the other ranks of {}",
                                                   seat.rank, seat.ranks, ranks_.size())});
  }
  ranks_[seat.rank].line = std::move(line);
}

bool Coordinator::advance() {
  bool heard = false;
  for (uint32_t rank = 0; rank < ranks_.size(); ++rank) heard = listenTo(rank) || heard;

  if (phase_ == Phase::Joining) {
    if (!firstRankThat([](const Rank& rank) { return !rank.wishes; })) {
      chooseMode();
    } else if (setup_.clock->now() > deadline_) {
      end({Status::RemoteError, base::format("rank {} did not call connect, or could not get through, within {:g} s "
                                             "(WEFT_PEER_TIMEOUT); see its log",
                                             namesOfAbsent(), seconds(setup_.patience))});
    }
  }
  if (phase_ == Phase::Mustering) {
    if (const auto gone = firstRankThat([](const Rank& rank) { return rank.gone; })) {
      end({Status::RemoteError,
           base::format("{}, and rank {}, whose input is needed again, has exited", warning_, *gone)});
    } else if (!firstRankThat([](const Rank& rank) { return !rank.report; })) {
      decide();
    } else if (!shape_ && setup_.clock->now() > deadline_) {
      end({Status::RemoteError, base::format("rank {} fell silent while connecting; is it stopped?", namesOfAbsent())});
    }
  }
  if (leaver_ && !firstRankThat([](const Rank& rank) { return !rank.settled; })) {
    end({Status::RemoteError, base::format("rank {} has closed its communicator", *leaver_)});
  }
  return heard;
}

bool Coordinator::listenTo(uint32_t rank) {
  Rank& sender = ranks_[rank];
  if (!sender.line) return false;
  if (phase_ == Phase::Ended) {
    if (sender.line->part()) sender.line.reset();
    return false;
  }
  sender.line->advance();
  if (const auto note = sender.line->hear()) {
    const bool understood = dispatch<Join, Report, Trouble, Leaving, Settled>(*note, [&](const auto& message) {
      this->on(rank, message);
      return true;
    });
    if (!understood) end({Status::InternalError, base::format("rank {} sent a malformed message", rank)});
    return true;
  }
  if (!sender.line->fault()) return false;
  // One that has settled owes the others nothing, unless an aggregator is lost.
  if (!sender.settled)
    end({Status::RemoteError, base::format("rank {} is lost: {}", rank, sender.line->fault()->message)});
  sender.gone = true;
  sender.line.reset();
  return false;
}

void Coordinator::end(const Error& error) {
  const bool orderly = leaver_ && !firstRankThat([](const Rank& rank) { return !rank.settled; });
  if (std::exchange(phase_, Phase::Ended) != Phase::Ended) tellAll(End{Reason::of(error), orderly});
}

bool Coordinator::over() const {
  return phase_ == Phase::Ended && !firstRankThat([](const Rank& rank) { return rank.line != nullptr; });
}

void Coordinator::on(uint32_t rank, const Join& join) { ranks_[rank].wishes = join; }

void Coordinator::on(uint32_t rank, const Report& report) {
  if (report.epoch == epoch_) ranks_[rank].report = report;
}

// Nobody hangs up on a reducer until told to. So an epoch's first trouble is real, and the rest may be its echoes.
void Coordinator::on(uint32_t rank, const Trouble& trouble) {
  const Error error = trouble.reason.error();
  if (trouble.culprit == kNoAggregator) return end(error);
  if (trouble.epoch != epoch_ || phase_ != Phase::Running || embedded_ || ranks_[rank].settled) return;
  warning_ = error.message;
  muster(false, trouble.culprit);
}

void Coordinator::on(uint32_t rank, const Leaving& leaving) {
  ranks_[rank].settled = true;
  if (leaver_) return;
  leaver_ = rank;
  tellAll(Closing{leaving.finished});
}

void Coordinator::on(uint32_t rank, const Settled& /*settled*/) { ranks_[rank].settled = leaver_.has_value(); }

void Coordinator::chooseMode() {
  using base::CollNetMode;
  if (const auto off = firstRankThat([](const Rank& rank) { return rank.wishes->mode == CollNetMode::Off; })) {
    return end({Status::InvalidUsage, base::format("rank {} has WEFT_COLLNET=off", *off)});
  }
  const auto automatic = [](const Rank& rank) { return rank.wishes->mode == CollNetMode::Auto; };
  if (firstRankThat([&](const Rank& rank) { return automatic(rank) && rank.wishes->knowsAggregators; })) {
    return muster(false, kNoAggregator);
  }
  const auto gpu = firstRankThat([](const Rank& rank) { return rank.wishes->takesGpuMemory; });
  if (gpu && firstRankThat(automatic)) {
    return end({Status::InvalidUsage,
                base::format("the device of rank {} takes GPU memory, where NCCL's ring is faster than reducers inside "
                             "the ranks. Set WEFT_AGGREGATORS, or WEFT_COLLNET=embedded on every rank",
                             *gpu)});
  }
  muster(true, kNoAggregator);
}

void Coordinator::muster(bool embedded, AggregatorId lost) {
  phase_ = Phase::Mustering;
  embedded_ = embedded;
  deadline_ = setup_.clock->now() + 2 * setup_.patience;  // each rank stops dialling after one
  for (Rank& rank : ranks_) rank.report.reset();
  tellAll(Muster{++epoch_, setup_.groupId, embedded, lost});
}

void Coordinator::decide() {
  const auto missOf = [&](uint32_t rank) {
    return base::format("rank {} cannot use {}", rank, base::printable(ranks_[rank].report->misses));
  };
  const auto missed = firstRankThat([](const Rank& rank) { return !rank.report->misses.empty(); });
  if (embedded_) return missed ? end({Status::RemoteError, missOf(*missed)}) : issueVerdict({}, kEmbeddedReducerBytes);

  const auto refused = firstRankThat([](const Rank& rank) { return rank.report->wrongToken; });
  if (refused && !shape_) return end({Status::InvalidUsage, missOf(*refused)});
  AggregatorIds common = reachedByAll();
  const auto reachedMore = [&](const Rank& rank) { return rank.report->reached.values.size() > common.values.size(); };
  if (missed) {
    warning_ += (warning_.empty() ? "" : "; ") + missOf(*missed);
  } else if (!shape_ && (common.values.empty() || firstRankThat(reachedMore))) {
    warning_ = "the ranks' WEFT_AGGREGATORS differ";
  }
  if (common.values.empty() && shape_) return muster(true, kNoAggregator);
  if (common.values.empty()) return end({Status::RemoteError, "no aggregator serves every rank: " + warning_});

  uint64_t reducerBytes = std::numeric_limits<uint64_t>::max();
  for (const Rank& rank : ranks_) reducerBytes = std::min(reducerBytes, rank.report->reducerBytes);
  issueVerdict(std::move(common), reducerBytes);
}

AggregatorIds Coordinator::reachedByAll() const {
  AggregatorIds common = ranks_[0].report->reached;
  for (const Rank& rank : ranks_) {
    const std::set<AggregatorId> reached(rank.report->reached.values.begin(), rank.report->reached.values.end());
    std::erase_if(common.values, [&](AggregatorId id) { return !reached.contains(id); });
  }
  return common;
}

void Coordinator::issueVerdict(AggregatorIds aggregators, uint64_t reducerBytes) {
  uint64_t from = std::numeric_limits<uint64_t>::max();
  for (const Rank& rank : ranks_) from = std::min(from, rank.report->finished);
  if (firstRankThat([&](const Rank& rank) { return rank.report->replayableFrom > from; })) {
    return end({Status::RemoteError, warning_ + ". Its shards cannot move, since Weft keeps no copy of GPU memory"});
  }

  const Resources resources{
      .ranks = static_cast<uint32_t>(ranks_.size()),
      .reducers = static_cast<uint32_t>(embedded_ ? ranks_.size() : aggregators.values.size()),
      .reducerBytes = reducerBytes,
      .prefersBulk = firstRankThat([](const Rank& rank) { return rank.wishes->prefersBulk; }).has_value(),
  };
  if (!shape_) shape_ = chooseShape(resources);
  if (!shape_) {
    return end({Status::SystemError, base::format("{} ranks need more than the {} bytes that a reducer has for them",
                                                  resources.ranks, reducerBytes)});
  }
  phase_ = Phase::Running;
  tellAll(Verdict{std::move(aggregators), *shape_, slotsFor(*shape_, resources), from,
                  std::exchange(warning_, {}).substr(0, kMaxReasonBytes)});
}

std::string Coordinator::namesOfAbsent() const {
  std::vector<std::string> names;
  for (uint32_t rank = 0; rank < ranks_.size() && names.size() <= kMostRanksNamed; ++rank) {
    const bool absent = phase_ == Phase::Joining ? !ranks_[rank].wishes : !ranks_[rank].report;
    if (absent) names.push_back(names.size() < kMostRanksNamed ? std::to_string(rank) : "and more");
  }
  return base::join(names);
}

}  // namespace weft::coll
