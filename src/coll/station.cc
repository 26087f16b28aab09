#include "coll/station.h"

#include <mutex>
#include <utility>

#include "base/log.h"
#include "stats/snapshot.h"

namespace weft::coll {
namespace {

// Ranks knock together, and stop trying long before this.
constexpr Time kLongestGathering = std::chrono::seconds(60);

}  // namespace

bool Station::advance() {
  const std::scoped_lock lock(mutex_);
  bool moved = transport_.progress();
  std::erase_if(tenants_, [&](const auto& entry) {
    const bool over = entry.second.torn || entry.second.reducer->over();
    if (over) past_ += entry.second.reducer->finished();
    return over;
  });
  for (auto& [group, tenant] : tenants_) {
    tenant.torn = true;
    moved = serve(group, tenant) || moved;
    tenant.torn = false;
  }
  return moved;
}

bool Station::serve(uint64_t group, Tenant& tenant) {
  Reducer& reducer = *tenant.reducer;
  if (reducer.ending()) return reducer.advance();
  if (tenant.board) {
    while (std::optional<Switchboard::Call> call = tenant.board->answer())
      reducer.admit(call->hello.seat, std::move(call->line));
    if (clock_.now() - tenant.bookedAt > kLongestGathering) reducer.end({Status::RemoteError, "not all ranks came"});
  }
  const bool moved = reducer.advance();
  if (tenant.board && reducer.started()) {
    base::info("group {:016x}: {} ranks, {} bytes of buffers", group, tenant.booking.ranks, reducer.memoryBytes());
  }
  if (reducer.started() || reducer.ending()) tenant.board.reset();
  if (reducer.ending()) {
    base::writeLog(reducer.endedInOrder() ? base::LogLevel::Info : base::LogLevel::Warn,
                   base::format("group {:016x} ends after {} bytes: {}", group, reducer.finished().bytes,
                                reducer.ending()->message));
  }
  return moved;
}

void Station::stop() {
  const std::scoped_lock lock(mutex_);
  for (auto& [group, tenant] : tenants_) tenant.reducer->end({Status::RemoteError, "it was told to stop"});
}

Station::Load Station::load() {
  const std::scoped_lock lock(mutex_);
  Load load{.groups = tenants_.size()};
  for (const auto& [group, tenant] : tenants_) load.memoryBytes += tenant.reducer->memoryBytes();
  return load;
}

std::optional<Station::Booking> Station::find(uint64_t group) {
  const std::scoped_lock lock(mutex_);
  const auto found = tenants_.find(group);
  if (found == tenants_.end()) return std::nullopt;
  return found->second.booking;
}

Result<Station::Booking> Station::book(uint64_t group, Booking booking) {
  const std::scoped_lock lock(mutex_);
  Result<std::unique_ptr<Switchboard>> board = Switchboard::open(transport_);
  if (!board) return failure(std::move(board.error()));
  booking.handle = (*board)->handle();
  tenants_[group] = {booking, clock_.now(), std::move(*board),
                     std::make_unique<Reducer>(transport_, booking.ranks, booking.memoryBytes)};
  return booking;
}

void Station::evict(uint64_t group) {
  const std::scoped_lock lock(mutex_);
  if (const auto entry = tenants_.extract(group)) past_ += entry.mapped().reducer->finished();
}

void Station::measure(stats::CollNet& into) {
  const std::scoped_lock lock(mutex_);
  into.finished += past_;
  for (const auto& [id, tenant] : tenants_) {
    stats::Group& group = into.groups.emplace_back();
    group.id = base::format("{:016x}", id);
    group.ranks = tenant.booking.ranks;
    group.memoryBytes = tenant.reducer->memoryBytes();
    group.finished = tenant.reducer->finished();
    into.finished += group.finished;
  }
}

}  // namespace weft::coll
