#include "coll/rank/aggregator_watch.h"

#include <algorithm>
#include <set>
#include <utility>

namespace weft::coll {
namespace {

using Outcome = AdmissionClient::Outcome;

// TCP backs off for ever longer while a host is down, so a request is made afresh after this.
constexpr Time kAnswerTimeout = std::chrono::seconds(3);
constexpr Time kAskIntervalIfUnused = std::chrono::seconds(1);
// Each such request puts a warning in the aggregator's log.
constexpr Time kAskIntervalIfTokenIsWrong = std::chrono::seconds(5);
// A host that restarts leaves the socket open here. One rank asking now and then is enough to find that out.
constexpr Time kAskIntervalOfFirstRank = std::chrono::seconds(4);

void tryNextAddress(AggregatorInfo& info) {
  std::rotate(info.addresses.begin(), info.addresses.begin() + 1, info.addresses.end());
}

}  // namespace

AggregatorWatch::AggregatorWatch(const Setup& setup) : setup_(setup) {
  if (auto bootstrap = setup.openBootstrap()) client_.emplace(std::move(*bootstrap), *setup.entropy, setup.tokens());
  for (AggregatorInfo info : setup.aggregators) {
    info.position = watched_.size();
    watched_.push_back({std::move(info)});
  }
}

std::vector<AggregatorInfo> AggregatorWatch::find(std::span<const AggregatorId> ids) const {
  std::vector<AggregatorInfo> found;
  std::set<AggregatorId> wanted(ids.begin(), ids.end());
  for (const Watched& watched : watched_) {
    if (ids.empty() || wanted.erase(watched.info.id) > 0) found.push_back(watched.info);
  }
  return found;
}

void AggregatorWatch::identify(Watched& watched, AggregatorId id) {
  const AggregatorId known = std::exchange(watched.info.id, id);
  if (known == id) return;
  watched.inUse = watched.tried = watched.serves = false;
  // A refusal proves no id, so the first one that is proved after it is taken for the same process.
  if (!std::exchange(watched.info.hasRefused, false) || known != kNoAggregator) watched.holdDown.reset();
}

void AggregatorWatch::noteTried(const AggregatorInfo& info) {
  Watched& watched = watched_[info.position];
  watched.info.addresses = info.addresses;
  if (info.id != kNoAggregator) identify(watched, info.id);
  watched.info.hasRefused = info.hasRefused;
  watched.tried = true;
}

void AggregatorWatch::noteView(std::span<const AggregatorId> ids, Time now) {
  for (Watched& watched : watched_) {
    const bool wasWanted = std::exchange(watched.tried, false) || watched.inUse;
    watched.inUse = std::ranges::count(ids, watched.info.id) > 0;
    if (wasWanted && !watched.inUse) watched.holdDown.noteFailure(now);
    watched.serves = watched.owesAnswer = false;
    watched.askAt = now;
    if (client_) client_->cancel(watched.info.position);  // its answer may be older than this view
  }
}

std::optional<AggregatorWatch::News> AggregatorWatch::poll(Time now) {
  if (!client_) return std::nullopt;
  while (const std::optional<AdmissionClient::Answer> answer = client_->poll()) {
    if (const std::optional<News> news = onAnswer(watched_[answer->key], *answer, now)) return news;
  }
  for (Watched& watched : watched_) {
    const AggregatorInfo& info = watched.info;
    if (now < watched.askAt || info.addresses.empty()) continue;
    watched.askAt = now + kAnswerTimeout;
    if (std::exchange(watched.owesAnswer, true) && !watched.inUse) tryNextAddress(watched.info);
    client_->cancel(info.position);
    client_->ask(info.position, info.addresses[0], info.port, {.purpose = AdmissionRequest::Purpose::Watch});
  }
  return std::nullopt;
}

std::optional<AggregatorWatch::News> AggregatorWatch::onAnswer(Watched& watched, const AdmissionClient::Answer& answer,
                                                               Time now) {
  const AggregatorId known = watched.info.id;
  const bool wasInUse = watched.inUse;
  const bool nobodyAnswered = answer.reply.aggregator == kNoAggregator;
  if (answer.outcome != Outcome::SocketEnded && answer.reply.aggregator != known)
    identify(watched, answer.outcome == Outcome::Accepted ? answer.reply.aggregator : kNoAggregator);
  watched.serves = answer.outcome == Outcome::Accepted;
  watched.owesAnswer = false;
  watched.askAt = now + kAskIntervalIfUnused;

  if (!watched.inUse && nobodyAnswered) {
    tryNextAddress(watched.info);
  } else if (answer.outcome == Outcome::WrongToken) {
    client_->setTokens(setup_.tokens());
    watched.askAt = now + kAskIntervalIfTokenIsWrong;
  } else if (answer.outcome == Outcome::SocketEnded) {
    watched.reconnects.noteFailure(now);
    watched.askAt = watched.reconnects.nextTry();
  } else if (watched.inUse && watched.serves) {
    watched.reconnects.reset();
    watched.askAt = setup_.ownHandle == 0 ? now + kAskIntervalOfFirstRank : Time::max();
  }
  if (wasInUse && (!watched.inUse || answer.outcome == Outcome::Stopping)) return News{known, !watched.inUse};
  return std::nullopt;
}

std::vector<AggregatorId> AggregatorWatch::candidates(Time now) const {
  std::set<AggregatorId> ids;
  for (const Watched& watched : watched_) {
    if (watched.serves && !watched.inUse) ids.insert(watched.info.id);
  }
  // One process may have several names.
  for (const Watched& watched : watched_) {
    if (watched.inUse || !watched.holdDown.due(now)) ids.erase(watched.info.id);
  }
  return {ids.begin(), ids.end()};
}

}  // namespace weft::coll
