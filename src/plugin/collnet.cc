#include "plugin/collnet.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/try.h"
#include "host/bootstrap.h"
#include "host/resolver.h"
#include "host/system.h"
#include "plugin/token_file.h"

namespace weft::plugin {
namespace {

constexpr fabric::Time kResolveTimeout = std::chrono::seconds(10);

fabric::Clock& systemClock() {
  static auto* const clock = new host::SystemClock;  // never freed, since groups use it while the process exits
  return *clock;
}

// A job may outlive a rotation, after which it must no longer trust the old token.
coll::Tokens currentTokens(const coll::Tokens& first, const base::Settings& settings) {
  return canReloadTokens(settings) ? readTokens(settings).value_or(first) : first;
}

}  // namespace

std::vector<coll::AggregatorInfo> resolveAggregators(std::span<const base::HostPort> addresses, fabric::Time timeout) {
  const fabric::Time deadline = systemClock().now() + timeout;
  std::vector<coll::AggregatorInfo> aggregators;
  for (const base::HostPort& address : addresses) {
    coll::AggregatorInfo aggregator{.name = base::printable(address.text()), .port = address.port};
    if (systemClock().now() > deadline && !base::IpAddress::parse(address.host)) {
      aggregator.problem = "the name server is too slow";
    } else if (auto resolved = host::resolve(address.host)) {
      aggregator.addresses = std::move(*resolved);
    } else {
      aggregator.problem = resolved.error().message;
    }
    aggregators.push_back(std::move(aggregator));
  }
  return aggregators;
}

size_t aggregatorsToUse(const base::Settings& settings) {
  const bool declines = settings.collNet == base::CollNetMode::Embedded || settings.collNet == base::CollNetMode::Off;
  return declines ? 0 : settings.aggregators.size();
}

coll::Setup planGroup(const base::Settings& settings) {
  static const auto* const usage = new std::shared_ptr(std::make_shared<coll::Usage>());  // never freed, like the clock
  coll::Setup setup;
  setup.usage = *usage;
  setup.clock = &systemClock();
  setup.openBootstrap = [] { return host::openOutgoingBootstrap(systemClock()); };
  setup.join.mode = settings.collNet;
  setup.join.aggregators = static_cast<uint16_t>(aggregatorsToUse(settings));
  setup.entropy = std::make_shared<host::SystemEntropy>();
  setup.groupId = setup.entropy->next();
  setup.peerTimeout = settings.peerTimeout;
  if (settings.peerTimeout > fabric::Time{}) setup.connectTimeout = settings.peerTimeout;
  if (settings.collNet == base::CollNetMode::Off || settings.aggregators.empty()) return setup;

  const Result<coll::Tokens> tokens = readTokens(settings);
  setup.aggregators = resolveAggregators(settings.aggregators, std::min(setup.connectTimeout / 2, kResolveTimeout));
  for (coll::AggregatorInfo& aggregator : setup.aggregators) {
    if (!tokens) aggregator = {.name = aggregator.name, .problem = tokens.error().message};
  }
  if (tokens) setup.tokens = [first = *tokens, settings] { return currentTokens(first, settings); };
  return setup;
}

}  // namespace weft::plugin
