#include "coll/rank/reducer_connector.h"

#include <algorithm>
#include <utility>

namespace weft::coll {
namespace {

// A job can do without an aggregator, so it does not wait long. This still allows for three lost SYNs.
constexpr Time kAggregatorTimeout = std::chrono::seconds(10);

}  // namespace

void ReducerConnector::connectToRanks(Time extraTime) {
  timeout_ += extraTime;
  for (const Handle& handle : setup_.handles) {
    targets_.push_back({{base::format("the rank with handle {}", targets_.size())},
                        connector_.connect(handle, Hello::Purpose::Reduction, setup_.self)});
  }
}

void ReducerConnector::connectToAggregators(std::span<const AggregatorInfo> aggregators,
                                            const AdmissionRequest& request) {
  timeout_ = std::min(timeout_, kAggregatorTimeout);
  Result<std::unique_ptr<fabric::Bootstrap>> opened = setup_.openBootstrap();
  if (opened) client_.emplace(std::move(*opened), *setup_.entropy, setup_.tokens());
  for (const AggregatorInfo& info : aggregators) {
    Target& target = targets_.emplace_back(Target{info});
    target.info.id = kNoAggregator;  // it may have restarted
    target.info.hasRefused = false;
    if (!opened) target.info.problem = opened.error().message;
    if (!opened) continue;
    target.pendingRequests = info.addresses.size();
    for (const base::IpAddress& address : info.addresses) {
      client_->ask(requests_.size(), address, info.port, request);
      requests_.emplace_back(targets_.size() - 1, address);
    }
  }
}

void ReducerConnector::sayGoodbye() {
  for (const Target& target : targets_) {
    if (target.reached()) target.connection->sendControl(Goodbye{});
  }
}

bool ReducerConnector::progress() {
  while (const auto answer = client_ ? client_->poll() : std::nullopt) onAnswer(*answer);
  bool waiting = false;
  for (const Target& target : targets_) {
    Connection* connection = target.connection.get();
    if (connection != nullptr) connection->progress();
    waiting =
        waiting || (connection != nullptr ? !connection->ready() && !connection->error() : target.pendingRequests > 0);
  }
  return !waiting || setup_.clock->now() - startedAt_ >= timeout_;
}

void ReducerConnector::onAnswer(const AdmissionClient::Answer& answer) {
  using enum AdmissionClient::Outcome;
  const auto& [index, address] = requests_[answer.key];
  Target& target = targets_[index];
  AggregatorInfo& info = target.info;
  if (target.pendingRequests == 0) return;
  --target.pendingRequests;
  // A name may have addresses at which the aggregator does not listen, so that is the least telling problem.
  if (answer.outcome != NothingListens || info.problem.empty()) info.problem = answer.problem;
  wrongToken_ = wrongToken_ || answer.outcome == WrongToken;
  if (answer.outcome != Accepted && answer.outcome != Refused) return;

  target.pendingRequests = 0;
  std::iter_swap(info.addresses.begin(), std::ranges::find(info.addresses, address));
  info.hasRefused = answer.outcome == Refused;
  if (info.hasRefused) return;
  target.duplicate = find(answer.reply.aggregator) != targets_.end();
  info.id = answer.reply.aggregator;
  if (target.duplicate) return;
  target.reducerBytes = answer.reply.reducerBytes;
  target.connection = connector_.connect(answer.reply.handle, Hello::Purpose::Reduction, setup_.self);
}

std::vector<ReducerConnector::Target>::iterator ReducerConnector::find(AggregatorId id) {
  return std::find_if(targets_.begin(), targets_.end(),
                      [&](const Target& target) { return target.info.id == id && !target.duplicate; });
}

ConnectReport ReducerConnector::report() const {
  ConnectReport report;
  report.wrongToken = wrongToken_;
  report.reducerBytes = UINT64_MAX;
  std::vector<std::string> unreached;
  for (const Target& target : targets_) {
    if (target.reached() && target.info.id != kNoAggregator) {
      report.reached.values.push_back(target.info.id);
      report.reducerBytes = std::min(report.reducerBytes, target.reducerBytes);
    }
    if (target.reached() || target.duplicate) continue;
    const auto& connection = target.connection;
    std::string problem = connection && connection->error() ? connection->error()->message : target.info.problem;
    if (problem.empty()) {
      problem = base::format("no answer{} within {:g} s; check routes and firewalls",
                             connection ? " over libfabric" : "", seconds(timeout_));
    }
    unreached.push_back(base::format("{} ({})", target.info.name, problem));
  }
  report.unreached = base::join(unreached).substr(0, kMaxReasonBytes);
  return report;
}

std::vector<ReducerConnector::Target> ReducerConnector::take(std::span<const AggregatorId> ids) {
  std::vector<Target> taken;
  if (ids.empty()) taken = std::exchange(targets_, {});
  for (const AggregatorId id : ids) {
    const auto found = find(id);
    taken.push_back(found != targets_.end() ? std::exchange(*found, {}) : Target{});
  }
  const auto usable = [](const Target& target) { return target.connection && target.connection->ready(); };
  return std::all_of(taken.begin(), taken.end(), usable) ? taken : std::vector<Target>();
}

}  // namespace weft::coll
