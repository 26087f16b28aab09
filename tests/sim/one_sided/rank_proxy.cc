// What the proxy thread of a Rank does.
#include "sim/one_sided/rank.h"

namespace weft::sim::one_sided {

bool Rank::stepProxy() {
  bool moved = false;
  for (size_t left = world_.random().spread(1, 200); left > 0 && makeNextCall(); --left) moved = true;
  for (Membership& membership : std::span(memberships_).first(plan_.callsProgress ? connected_ : 0)) {
    call([&] {
      membership.group->progress();
      return Status::Ok;
    });
  }
  while (testOne()) moved = true;
  return moved;
}

bool Rank::isRegistered(const Call& next) const {
  const std::vector<rma::Window*>& windows = memberships_[next.transfer.group].windows;
  return windows[next.transfer.callersWindow] != nullptr &&
         (next.bytes == 0 || windows[next.transfer.othersWindow] != nullptr) &&
         (!next.word || windows[job_.words[*next.word].window] != nullptr);
}

bool Rank::makeNextCall() {
  const std::vector<Call*>& calls = windows_.callsOf(rank_);
  if (callsMade_ == calls.size() || callsMade_ == plan_.abortsAt || open_.size() >= plan_.inFlight) return false;
  Call& next = *calls[callsMade_];
  const TransferPlan& transfer = next.transfer;
  if (world_.now() < transfer.notBefore || !isRegistered(next) || !windows_.mayBeMade(next)) return false;
  world_.record("h{} makes c{} in g{}: {} bytes of m{}, with h{}; get {}, signal {}", rank_, next.name, transfer.group,
                next.bytes, &transfer - job_.transfers.data(), transfer.other, transfer.isGet(), next.word.has_value());
  ++callsMade_;
  next.isMade = true;

  Membership& membership = memberships_[transfer.group];
  const auto placeOf = [&](uint32_t rank, const Call::End& end) {
    return rma::Place{membership.windows[end.window], windows_.offsetOf(rank, end) + next.offset};
  };
  std::optional<rma::Signal> signal;
  if (next.word)
    signal = {{membership.windows[job_.words[*next.word].window], windows_.offsetOfWord(*next.word)}, next.bit};
  rma::Group& group = *membership.group;
  rma::Context& context = *membership.context;
  Request* request = nullptr;
  const bool succeeded = call([&] {
    return transfer.isGet() ? group.get(context, transfer.other, placeOf(transfer.other, next.source),
                                        placeOf(rank_, next.target), next.bytes, request)
                            : group.put(context, transfer.other, placeOf(rank_, next.source),
                                        placeOf(transfer.other, next.target), next.bytes, signal, request);
  });
  if (!succeeded) {
    next.isRefused = true;
    return true;
  }
  if (world_.check(request != nullptr, "c{} gave no request", next.name)) open_.push_back({request, &next, false});
  if (transfer.kind != TransferPlan::Kind::GetAndFlush) return true;
  const auto flush = [&] {
    group.flush(context, request);
    return Status::Ok;
  };
  if (!call(flush)) return true;
  request != nullptr ? open_.push_back({request, &next, true}) : checkFlushed(next);
  return true;
}

bool Rank::testOne() {
  if (open_.empty()) return false;
  const size_t index = world_.random().chance(0.6) ? 0 : world_.random().below(open_.size());
  const OpenRequest open = open_[index];
  bool done = false;
  if (call([&] { return open.request->test(done, nullptr); }) && !done) return false;
  open_.erase(open_.begin() + static_cast<ptrdiff_t>(index));
  if (done) open.isFlush ? checkFlushed(*open.call) : windows_.onDone(*open.call);
  return true;
}

void Rank::checkFlushed(const Call& get) {
  for (Call* earlier : windows_.callsOf(rank_)) {
    const bool isCovered = earlier->transfer.isGet() && earlier->transfer.group == get.transfer.group;
    if (isCovered && !earlier->isRefused && !earlier->hasArrived) windows_.checkArrived(*earlier);
    if (earlier == &get) return;
  }
}

}  // namespace weft::sim::one_sided
