#include "cli/bench/lineup.h"

#include <algorithm>
#include <cstdlib>

#include "base/environment.h"
#include "base/try.h"
#include "cli/bench/collective/collectives.h"
#include "cli/bench/collective/offload.h"
#include "cli/bench/collective/ring.h"
#include "cli/bench/pairs.h"
#include "cli/environment.h"
#include "cli/net/plugin_log.h"
#include "cli/net/plugin_path.h"

namespace weft::cli {

Lineup::Lineup(Group& group, BenchReport& report)
    : group_(group),
      report_(report),
      options_(report.options),
      logger_(makePluginLogger(group.rank(), options_.verbose)) {}

// Nothing connects until all plugins are loaded, since that changes the environment and connecting starts threads.
Result<void> Lineup::assemble(const std::vector<std::string>& paths) {
  const size_t largest = *std::max_element(options_.sizes.begin(), options_.sizes.end());
  memory_ = WEFT_TRY(Memory::allocate(options_.operation == Operation::Send
                                          ? Pair::memoryNeeded(largest, options_.pace)
                                          : Collectives::memoryNeeded(options_, group_.size())));
  for (const std::string& path : paths) WEFT_TRY(enterPlugin(path));

  std::vector<std::string> methods;
  for (const Entry& entry : entries_) {
    report_.contenders.push_back(entry.identity);
    if (const std::optional<Method> method = entry.identity.method) methods.emplace_back(nameOf(*method));
  }
  WEFT_TRY(group_.agreeOn("methods", base::join(methods)));
  for (const Method method : options_.methods) {
    if (std::find(methods.begin(), methods.end(), nameOf(method)) != methods.end()) continue;
    return fail(Status::InvalidUsage, "none of the plugins has the method '{}' (--methods)", nameOf(method));
  }

  for (Entry& entry : entries_) {
    auto contender = connect(entry);
    if (!contender) {
      return fail(contender.error().status, "{}: {}", report_.labelOf(contenders_.size()), contender.error().message);
    }
    contenders_.push_back(std::move(*contender));
  }
  return {};
}

Result<void> Lineup::enterPlugin(const std::string& path) {
  const bool collective = options_.operation != Operation::Send;
  if (collective && isOwnPlugin(path)) return enterModesOfWeft(path);
  NetPlugin* const net = WEFT_TRY(loadAsListed(path));
  return collective && options_.wants(Method::CollNet) ? enterCollNet(*net, Method::CollNet) : Result<void>();
}

// The plugin reads its mode once, so the second mode needs a second copy of it.
Result<void> Lineup::enterModesOfWeft(const std::string& path) {
  const std::string userMode = variable("WEFT_COLLNET");
  base::setVariable("WEFT_COLLNET", options_.wants(Method::Embedded) ? "embedded" : "auto");
  NetPlugin* net = WEFT_TRY(loadAsListed(path));
  if (options_.wants(Method::Embedded)) WEFT_TRY(enterCollNet(*net, Method::Embedded));
  if (options_.wants(Method::Aggregators) && report_.aggregators > 0) {
    if (options_.wants(Method::Embedded)) {
      base::setVariable("WEFT_COLLNET", "auto");
      const std::string copy = WEFT_TRY(copyOfLibrary(path));
      net = WEFT_TRY(load(copy));
    }
    WEFT_TRY(enterCollNet(*net, Method::Aggregators));
  }
  base::setVariable("WEFT_COLLNET", userMode);
  return {};
}

// Also enters what needs only its sends and receives.
Result<NetPlugin*> Lineup::loadAsListed(const std::string& path) {
  NetPlugin* const net = WEFT_TRY(load(path));
  const Result<DeviceInfo> device = net->device(options_.device);
  if (!device) return fail(device.error().status, "{}: {}", net->info().name, device.error().message);
  const size_t index = report_.plugins.size();
  report_.plugins.push_back({net->info(), *device});
  if (options_.operation == Operation::Send) {
    entries_.push_back({{index, std::nullopt}, *net});
  } else if (options_.wants(Method::Ring)) {
    entries_.push_back({{index, Method::Ring}, *net});
  }
  return net;
}

Result<NetPlugin*> Lineup::load(const std::string& path) {
  std::unique_ptr<NetPlugin> net = WEFT_TRY(NetPlugin::load(path, logger_));
  return plugins_.emplace_back(std::move(net)).get();
}

Result<void> Lineup::enterCollNet(NetPlugin& net, Method method) {
  std::unique_ptr<CollNet> collNet = WEFT_TRY(CollNet::load(net.info().path, logger_));
  if (collNet) entries_.push_back({{report_.plugins.size() - 1, method}, net, std::move(collNet)});
  return {};
}

Result<std::unique_ptr<Contender>> Lineup::connect(Entry& entry) {
  const uint64_t seed = scramble(contenders_.size());
  if (!entry.identity.method) {
    auto pairs = std::make_unique<Pairs>(entry.net, group_, memory_.bytes(), options_, report_.hosts, seed);
    WEFT_TRY(pairs->connect());
    return std::unique_ptr<Contender>(std::move(pairs));
  }
  std::unique_ptr<Algorithm> algorithm;
  if (entry.collNet) {
    WEFT_TRY(entry.collNet->connect(group_, options_.device, memory_.bytes()));
    algorithm = std::make_unique<Offload>(std::move(entry.collNet));
  } else {
    auto ring = std::make_unique<Ring>();
    const auto slots = static_cast<size_t>(options_.pace.inFlight);
    WEFT_TRY(ring->connect(entry.net, group_, options_.device, memory_.bytes(), slots));
    algorithm = std::move(ring);
  }
  return std::unique_ptr<Contender>(
      std::make_unique<Collectives>(std::move(algorithm), group_, memory_.bytes(), options_, seed));
}

}  // namespace weft::cli
