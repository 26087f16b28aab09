#include "plugin/collnet.h"

#include <algorithm>
#include <functional>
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

// The group calls this under its lock, so it makes do with the last tokens unless the file is read at once.
std::function<coll::Tokens()> followRotations(coll::Tokens first, const base::Settings& settings) {
  static constexpr fabric::Time kPatience = std::chrono::milliseconds(100);
  return [last = std::make_shared<coll::Tokens>(std::move(first)), file = std::make_shared<TokenReloader>(settings)] {
    return *last = file->reload(kPatience).value_or(*last);
  };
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

  // The other ranks wait for this one meanwhile.
  const Result<coll::Tokens> tokens = readTokens(settings, std::min(setup.connectTimeout / 4, kTokenFilePatience));
  setup.aggregators = resolveAggregators(settings.aggregators, std::min(setup.connectTimeout / 2, kResolveTimeout));
  for (coll::AggregatorInfo& aggregator : setup.aggregators) {
    if (!tokens) aggregator = {.name = aggregator.name, .problem = tokens.error().message};
  }
  if (tokens) setup.tokens = followRotations(*tokens, settings);
  return setup;
}

}  // namespace weft::plugin
