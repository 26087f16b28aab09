#include "plugin/aggregator_probe.h"

#include <algorithm>
#include <array>
#include <thread>

#include "coll/admission_client.h"
#include "host/bootstrap.h"
#include "host/system.h"
#include "plugin/collnet.h"
#include "plugin/token_file.h"

namespace weft::plugin {
namespace {

using HealthState = AggregatorHealth::State;

HealthState stateAfter(coll::AdmissionClient::Outcome outcome) {
  using enum coll::AdmissionClient::Outcome;
  switch (outcome) {
    case Accepted:
      return HealthState::Serving;
    case Stopping:
      return HealthState::Stopping;
    case WrongToken:
      return HealthState::WrongToken;
    case NothingListens:
    case SocketEnded:
      return HealthState::Unreachable;
    default:
      return HealthState::Unusable;
  }
}

}  // namespace

std::string_view nameOf(AggregatorHealth::State state) {
  constexpr std::array kNames{"serving", "stopping", "wrong token", "unreachable", "unusable"};
  return kNames.at(static_cast<size_t>(state));
}

std::vector<AggregatorHealth> probeAggregators(const base::Settings& settings, std::string_view wireConfig,
                                               fabric::Time timeout) {
  host::SystemClock clock;
  host::SystemEntropy entropy;
  const Result<coll::Tokens> tokens = readTokens(settings);
  auto bootstrap = host::openOutgoingBootstrap(clock);
  std::vector<AggregatorHealth> health;
  if (!tokens || !bootstrap) {
    const std::string problem = tokens ? bootstrap.error().message : tokens.error().message;
    for (const base::HostPort& address : settings.aggregators) {
      health.push_back({base::printable(address.text()), HealthState::Unusable, problem});
    }
    return health;
  }

  coll::AdmissionClient client(std::move(*bootstrap), entropy, *tokens);
  std::vector<size_t> unanswered;  // requests, of which each of a name's addresses gets one
  for (const coll::AggregatorInfo& info : resolveAggregators(settings.aggregators, timeout)) {
    for (const base::IpAddress& address : info.addresses) {
      client.ask(health.size(), address, info.port, {.purpose = coll::AdmissionRequest::Purpose::Probe});
    }
    unanswered.push_back(info.addresses.size());
    health.push_back({info.name, HealthState::Unreachable, info.problem});
  }
  const fabric::Time deadline = clock.now() + timeout;
  while (std::ranges::any_of(unanswered, [](size_t count) { return count > 0; }) && clock.now() < deadline) {
    const std::optional<coll::AdmissionClient::Answer> answer = client.poll();
    if (!answer) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      continue;
    }
    AggregatorHealth& each = health[answer->key];
    each.state = stateAfter(answer->outcome);
    each.detail = answer->problem;
    if (each.state == HealthState::Serving && !wireConfig.empty() && answer->reply.wireConfig != wireConfig) {
      each.state = HealthState::Unusable;
      each.detail =
          base::format("it runs {}, but this host runs {}", base::printable(answer->reply.wireConfig), wireConfig);
    } else if (each.state == HealthState::Serving) {
      each.detail = base::format("{} groups, {} bytes free", answer->reply.groups, answer->reply.reducerBytes);
    }
    unanswered[answer->key] = each.state == HealthState::Unreachable ? unanswered[answer->key] - 1 : 0;
    if (unanswered[answer->key] == 0) client.cancel(answer->key);
  }
  for (size_t i = 0; i < health.size(); ++i) {
    if (unanswered[i] == 0) continue;
    health[i].detail = base::format("no answer within {:g} s; check routes and firewalls", fabric::seconds(timeout));
  }
  return health;
}

}  // namespace weft::plugin
