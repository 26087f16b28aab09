#include "cli/bench/setup.h"

#include "base/environment.h"
#include "base/try.h"
#include "cli/bench/all_pairs.h"
#include "cli/bench/collective/collectives.h"
#include "cli/bench/collective/collnet.h"
#include "cli/bench/collective/ring.h"
#include "cli/environment.h"
#include "cli/net/plugin_log.h"
#include "cli/net/plugin_path.h"

namespace weft::cli {

BenchSetup::BenchSetup(RankGroup& group, BenchReport& report)
    : group_(group),
      report_(report),
      options_(report.options),
      logger_(makePluginLogger(base::format("rank {}", group.rank()),
                               options_.verbose ? PluginLog::WarningsAndInfo : PluginLog::Warnings)) {}

// All plugins are loaded before any connects, since loading changes the environment and connecting starts threads.
Result<void> BenchSetup::connect(const std::vector<std::string>& pluginPaths) {
  memory_ = WEFT_TRY(Memory::allocate(options_.operation == Operation::Send
                                          ? Pair::memoryNeeded(options_.largestSize(), options_.pass)
                                          : Collectives::memoryNeeded(options_, group_.size())));
  for (const std::string& path : pluginPaths) WEFT_TRY(addPlugin(path));

  std::vector<std::string> methods;
  for (const auto& [plugin, method] : report_.candidates) {
    if (method) methods.emplace_back(nameOf(*method));
  }
  WEFT_TRY(group_.agreeOn("methods", base::join(methods)));
  for (const Method method : options_.methods) {
    if (std::find(methods.begin(), methods.end(), nameOf(method)) != methods.end()) continue;
    return fail(Status::InvalidUsage, "none of the plugins has the method '{}' (--methods)", nameOf(method));
  }
  for (size_t i = 0; i < candidates_.size(); ++i) WEFT_TRY(withContext(report_.labelOf(i), candidates_[i]->connect()));
  return {};
}

Result<void> BenchSetup::addPlugin(const std::string& path) {
  if (options_.operation != Operation::Send && isOwnPlugin(path)) return addModesOfWeft(path);
  WEFT_TRY(addNet(path));
  return options_.wants(Method::CollNet) ? addCollNet(Method::CollNet) : Result<void>();
}

// The plugin reads WEFT_COLLNET once, so the second mode needs a second copy of it.
Result<void> BenchSetup::addModesOfWeft(const std::string& path) {
  const std::string userMode = variable("WEFT_COLLNET");
  base::setVariable("WEFT_COLLNET", options_.wants(Method::Embedded) ? "embedded" : "auto");
  WEFT_TRY(addNet(path));
  if (options_.wants(Method::Embedded)) WEFT_TRY(addCollNet(Method::Embedded));
  if (options_.wants(Method::Aggregators) && report_.aggregators > 0) {
    if (options_.wants(Method::Embedded)) {
      base::setVariable("WEFT_COLLNET", "auto");
      const std::string copy = WEFT_TRY(copyOfLibrary(path));
      plugins_.push_back(WEFT_TRY(NetPlugin::load(copy, logger_)));
    }
    WEFT_TRY(addCollNet(Method::Aggregators));
  }
  base::setVariable("WEFT_COLLNET", userMode);
  return {};
}

// Loads a plugin, lists it in the report, and adds the candidate that needs only its sends and receives.
Result<void> BenchSetup::addNet(const std::string& path) {
  NetPlugin& net = *plugins_.emplace_back(WEFT_TRY(NetPlugin::load(path, logger_)));
  const DeviceInfo device = WEFT_TRY(withContext(net.info().name, net.device(options_.device)));
  report_.plugins.push_back({net.info(), device});
  if (options_.operation == Operation::Send) {
    report_.candidates.push_back({report_.plugins.size() - 1, std::nullopt});
    candidates_.push_back(
        std::make_unique<AllPairs>(net, group_, memory_.bytes, report_, scramble(candidates_.size())));
  } else if (options_.wants(Method::Ring)) {
    addCollectives(Method::Ring, std::make_unique<Ring>(net, static_cast<size_t>(options_.pass.inFlight)));
  }
  return {};
}

// Adds the CollNet of the library that was loaded last, if it has one.
Result<void> BenchSetup::addCollNet(Method method) {
  std::unique_ptr<CollNet> collNet = WEFT_TRY(CollNet::load(plugins_.back()->info().path, logger_));
  if (collNet) addCollectives(method, std::move(collNet));
  return {};
}

void BenchSetup::addCollectives(Method method, std::unique_ptr<Algorithm> algorithm) {
  report_.candidates.push_back({report_.plugins.size() - 1, method});
  candidates_.push_back(std::make_unique<Collectives>(std::move(algorithm), group_, memory_.bytes, options_,
                                                      scramble(candidates_.size())));
}

}  // namespace weft::cli
