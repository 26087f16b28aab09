#include "coll/aggregator/reducer_thread.h"

#include <mutex>
#include <utility>

#include "base/log.h"
#include "base/try.h"
#include "stats/snapshot.h"

namespace weft::coll {
namespace {

// For all ranks of a group to connect. They ask at the same time, and give up long before this.
constexpr Time kConnectTimeout = std::chrono::seconds(60);
// For the ranks to read End and disconnect.
constexpr Time kStopTimeout = std::chrono::milliseconds(500);
constexpr size_t kMostMembersNamed = 8;

std::string listMembers(const std::vector<std::string>& named, uint32_t ranks) {
  return base::join(named) + (named.size() < ranks ? base::format(" and {} more", ranks - named.size()) : "");
}

}  // namespace

bool ReducerThread::progress() {
  const std::scoped_lock lock(mutex_);
  bool moved = transport_.progress();
  std::erase_if(groups_, [&](const auto& entry) {
    const bool done = entry.second.interrupted || entry.second.reducer->done();
    if (done) finishedByFormer_ += entry.second.reducer->finished();
    return done;
  });
  for (auto& [group, state] : groups_) {
    state.interrupted = true;
    moved = progress(group, state) || moved;
    state.interrupted = false;
  }
  return moved;
}

bool ReducerThread::progress(uint64_t group, GroupState& state) {
  Reducer& reducer = *state.reducer;
  if (reducer.endReason()) return reducer.progress();
  if (state.connector) {
    while (std::optional<Connector::Accepted> accepted = state.connector->accept())
      reducer.addRank(accepted->hello.sender, std::move(accepted->connection));
    if (clock_.now() - state.reservedAt > kConnectTimeout) reducer.end({Status::RemoteError, "not all ranks came"});
  }
  const bool moved = reducer.progress();
  if (state.connector && reducer.started()) {
    base::info("group {}: {} ranks, {} bytes of buffers; {}", nameOfGroup(group), state.reservation.ranks,
               reducer.memoryBytes(), listMembers(state.members, state.reservation.ranks));
  }
  if (reducer.started() || reducer.endReason()) state.connector.reset();
  if (reducer.endReason()) {
    base::writeLog(
        reducer.endedInOrder() ? base::LogLevel::Info : base::LogLevel::Warn,
        base::format("group {} ends after {} bytes: {}. It had {}", nameOfGroup(group), reducer.finished().bytes,
                     reducer.endReason()->message, listMembers(state.members, state.reservation.ranks)));
  }
  return moved;
}

void ReducerThread::stop() {
  const std::scoped_lock lock(mutex_);
  for (auto& [group, state] : groups_) state.reducer->end({Status::RemoteError, kToldToStop});
  stopDeadline_ = clock_.now() + kStopTimeout;
}

bool ReducerThread::stopped() {
  const std::scoped_lock lock(mutex_);
  return stopDeadline_ && (groups_.empty() || clock_.now() > *stopDeadline_);
}

ReducerThread::Load ReducerThread::load() {
  const std::scoped_lock lock(mutex_);
  Load load{.groups = groups_.size()};
  for (const auto& [group, state] : groups_) load.memoryBytes += state.reducer->memoryBytes();
  return load;
}

std::optional<ReducerThread::Reservation> ReducerThread::find(uint64_t group) {
  const std::scoped_lock lock(mutex_);
  const auto found = groups_.find(group);
  if (found == groups_.end()) return std::nullopt;
  return found->second.reservation;
}

Result<ReducerThread::Reservation> ReducerThread::reserve(uint64_t group, Reservation reservation) {
  const std::scoped_lock lock(mutex_);
  std::unique_ptr<Connector> connector = WEFT_TRY(Connector::open(transport_));
  reservation.handle = connector->handle();
  groups_[group] = {reservation, clock_.now(), std::move(connector),
                    std::make_unique<Reducer>(transport_, reservation.ranks, reservation.memoryBytes)};
  return reservation;
}

void ReducerThread::noteMember(uint64_t group, const stats::Identity& member) {
  const std::scoped_lock lock(mutex_);
  const auto found = groups_.find(group);
  if (found == groups_.end()) return;
  std::vector<std::string>& members = found->second.members;
  std::string name = member.describe();
  if (members.size() < kMostMembersNamed && std::ranges::count(members, name) == 0) members.push_back(std::move(name));
}

void ReducerThread::remove(uint64_t group) {
  const std::scoped_lock lock(mutex_);
  if (const auto entry = groups_.extract(group)) finishedByFormer_ += entry.mapped().reducer->finished();
}

void ReducerThread::measure(stats::CollNet& into) {
  const std::scoped_lock lock(mutex_);
  into.finished += finishedByFormer_;
  for (const auto& [id, state] : groups_) {
    stats::Group& group = into.groups.emplace_back();
    group.id = nameOfGroup(id);
    group.key = id;
    group.ranks = state.reservation.ranks;
    group.memoryBytes = state.reducer->memoryBytes();
    group.finished = state.reducer->finished();
    into.finished += group.finished;
  }
}

}  // namespace weft::coll
