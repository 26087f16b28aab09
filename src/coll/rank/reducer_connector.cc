#include "coll/rank/reducer_connector.h"

#include <algorithm>
#include <cerrno>
#include <utility>

namespace weft::coll {
namespace {

// A job can do without an aggregator, so it does not wait long. This still allows for three lost SYNs.
constexpr Time kAggregatorTimeout = std::chrono::seconds(10);

}  // namespace

void ReducerConnector::connectToRanks() {
  for (const Handle& handle : setup_.handles) {
    targets_.push_back({{base::format("the rank with handle {}", targets_.size())},
                        connector_.connect(handle, Hello::Purpose::Reduction, setup_.self)});
  }
}

void ReducerConnector::connectToAggregators(std::span<const AggregatorInfo> aggregators,
                                            const AdmissionRequest& request) {
  timeout_ = std::min(timeout_, kAggregatorTimeout);
  Result<std::unique_ptr<fabric::Bootstrap>> opened = setup_.openBootstrap();
  if (opened) bootstrap_ = std::move(*opened);
  const std::vector<std::byte> message = encode(Preamble{}, request);
  for (const AggregatorInfo& info : aggregators) {
    Target& target = targets_.emplace_back(Target{{info.name, info.addresses, info.port, info.problem}});
    if (!opened) target.info.problem = opened.error().message;
    if (!opened) continue;
    target.pendingRequests = info.addresses.size();
    for (const base::IpAddress& address : info.addresses) {
      requests_[bootstrap_->connect(std::nullopt, address, info.port, message)] = {targets_.size() - 1, address};
    }
  }
}

void ReducerConnector::sayGoodbye() {
  for (const Target& target : targets_) {
    if (target.reached()) target.connection->sendControl(Goodbye{});
  }
}

bool ReducerConnector::progress() {
  while (const auto event = bootstrap_ ? bootstrap_->poll() : std::nullopt) onEvent(*event);
  bool waiting = false;
  for (const Target& target : targets_) {
    Connection* connection = target.connection.get();
    if (connection != nullptr) connection->progress();
    waiting =
        waiting || (connection != nullptr ? !connection->ready() && !connection->error() : target.pendingRequests > 0);
  }
  return !waiting || setup_.clock->now() - startedAt_ >= timeout_;
}

void ReducerConnector::onEvent(const fabric::BootstrapEvent& event) {
  const auto request = requests_.extract(event.socket);
  if (!request) return;
  const auto& [index, address] = request.mapped();
  Target& target = targets_[index];
  if (target.pendingRequests == 0) return;
  --target.pendingRequests;
  auto& addresses = target.info.addresses;
  std::string& problem = target.info.problem;
  if (event.kind == fabric::BootstrapEvent::Kind::Message) {
    const Result<void> admitted = onReply(target, event.message);
    problem = admitted ? "" : admitted.error().message;
    if (admitted) std::iter_swap(addresses.begin(), std::find(addresses.begin(), addresses.end(), address));
  } else if (event.kind == fabric::BootstrapEvent::Kind::Refused) {
    if (problem.empty()) problem = "nothing listens there";
  } else {
    const bool otherService = event.error == 0 || event.error == EPROTO || event.error == ECONNRESET;
    problem = otherService ? "what listens there does not answer like an aggregator" : base::explainErrno(event.error);
  }
}

Result<void> ReducerConnector::onReply(Target& target, std::span<const std::byte> message) {
  const auto reply =
      WEFT_TRY(decodeWithPreamble<AdmissionReply>(message, "rank", "what listens there is not an aggregator"));
  if (reply.kind == AdmissionReply::Kind::Refused) return failure(Status::RemoteError, base::printable(reply.refusal));
  if (reply.kind == AdmissionReply::Kind::WrongToken) {
    wrongToken_ = true;
    return fail(Status::InvalidUsage, "the token is wrong; give both sides the same WEFT_TOKEN or WEFT_TOKEN_FILE");
  }
  target.pendingRequests = 0;
  target.duplicate = find(reply.aggregator) != targets_.end();
  if (target.duplicate) return {};
  target.info.id = reply.aggregator;
  target.reducerBytes = reply.reducerBytes;
  target.connection = connector_.connect(reply.handle, Hello::Purpose::Reduction, setup_.self);
  return {};
}

std::vector<ReducerConnector::Target>::iterator ReducerConnector::find(AggregatorId id) {
  return std::find_if(targets_.begin(), targets_.end(), [&](const Target& target) { return target.info.id == id; });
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
