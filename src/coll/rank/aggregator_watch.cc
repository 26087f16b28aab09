#include "coll/rank/aggregator_watch.h"

#include <algorithm>

namespace weft::coll {

AggregatorWatch::AggregatorWatch(const Setup& setup, std::span<const AggregatorInfo> aggregators)
    : bootstrap_(setup.openBootstrap()),
      request_(
          encode(Preamble{}, AdmissionRequest{.token = setup.token, .ranks = setup.self.ranks, .watchOnly = true})) {
  for (const AggregatorInfo& info : aggregators) watched_.push_back({info});
}

std::optional<size_t> AggregatorWatch::poll(Time now) {
  if (!bootstrap_) return std::nullopt;
  for (auto& [info, socket, backoff] : watched_) {
    if (!socket && backoff.due(now))
      socket = (*bootstrap_)->connect(std::nullopt, info.addresses[0], info.port, request_);
  }
  while (const std::optional<fabric::BootstrapEvent> event = (*bootstrap_)->poll()) {
    const auto watched =
        std::find_if(watched_.begin(), watched_.end(), [&](auto& each) { return each.socket == event->socket; });
    if (event->kind == fabric::BootstrapEvent::Kind::Lost) {
      watched->socket.reset();
      watched->backoff.noteFailure(now);
      continue;
    }
    const auto reply = decodeWithPreamble<AdmissionReply>(event->message, "rank", "the port refused");
    if (!reply || reply->aggregator != watched->info.id) return watched - watched_.begin();
    watched->backoff.reset();
  }
  return std::nullopt;
}

}  // namespace weft::coll
