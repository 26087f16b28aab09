#include "cli/bench/setup.h"

#include <algorithm>
#include <set>

#include "base/environment.h"
#include "base/try.h"
#include "cli/bench/all_pairs.h"
#include "cli/bench/collective/collectives.h"
#include "cli/bench/collective/collnet.h"
#include "cli/bench/collective/ring.h"
#include "cli/console.h"
#include "cli/environment.h"
#include "cli/launch/child_process.h"
#include "cli/net/plugin_log.h"
#include "cli/net/plugin_path.h"

namespace weft::cli {

BenchSetup::BenchSetup(RankGroup& group, BenchReport& report)
    : group_(group),
      report_(report),
      options_(report.options),
      logger_(makePluginLogger(base::format("rank {}", group.rank()),
                               options_.verbose ? PluginLog::WarningsAndInfo : PluginLog::Nothing)) {}

// All plugins are loaded before any connects, since loading changes the environment and connecting starts threads.
Result<void> BenchSetup::connect(const std::vector<std::string>& pluginPaths) {
  const Result<std::shared_ptr<Gpu>> gpu = startGpu(pluginPaths.front());
  Result<void> loaded;
  for (size_t i = 0; i < pluginPaths.size() && loaded; ++i) loaded = addPlugin(pluginPaths[i]);
  if (!options_.verbose) WEFT_TRY(showWarningsOnce());
  WEFT_TRY(loaded);
  WEFT_TRY(allocateMemory(gpu));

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

// Ranks have the same settings, and so mostly the same warnings when they start.
Result<void> BenchSetup::showWarningsOnce() {
  const std::string separator(1, '\0');
  const std::vector<std::string> byRank =
      WEFT_TRY(group_.allGather(base::join(showPluginLog(PluginLog::Warnings), separator)));
  std::vector<std::pair<std::string_view, std::set<size_t>>> warnings;  // each with the ranks that gave it
  for (size_t rank = 0; rank < byRank.size() && group_.rank() == 0; ++rank) {
    for (const std::string_view text : base::split(byRank[rank], separator[0])) {
      auto known = std::find_if(warnings.begin(), warnings.end(), [&](const auto& seen) { return seen.first == text; });
      if (known == warnings.end()) known = warnings.insert(known, {text, {}});
      known->second.insert(rank);
    }
  }
  for (const auto& [text, ranks] : warnings) {
    const std::string others = ranks.size() > 1 ? base::format(" and {} more", ranks.size() - 1) : "";
    printNote(base::format("rank {}{}: {} {}", *ranks.begin(), others, styled("WARN", Style::Yellow, stderr), text));
  }
  return group_.barrier();  // a rank that fails would end the run before they are printed
}

// A plugin tries GPUDirect on the GPU that it finds at its start, but only a started plugin tells where its device is.
// So a child process asks first. If the plugin fails there, it will do so here too, and say why.
Result<std::shared_ptr<Gpu>> BenchSetup::startGpu(const std::string& pluginPath) const {
  if (options_.hostMemory) return failure(Status::InvalidUsage, kHostMemoryAsked);
  if (!Gpu::libraryIsInstalled()) return failure(Status::SystemError, kNoGpu);
  if (options_.wants(Method::Ring)) {
    return failure(Status::InvalidUsage, "the ring runs on the CPU; leave it out with --methods");
  }
  const auto tellPciAddress = [&](MessageSocket& parent) {
    const auto plugin = NetPlugin::load(pluginPath, makePluginLogger("", PluginLog::Nothing));
    parent.send(kDataFrame, plugin ? (*plugin)->device(options_.device).value_or(DeviceInfo()).pciAddress : "");
    return Result<void>();
  };
  const std::optional<host::Frame> nic =
      WEFT_TRY(ChildProcess::start(tellPciAddress))->socket.await(options_.launch.timeout / 2);
  return Gpu::startNearest(nic ? nic->payload : "", static_cast<size_t>(options_.device));
}

// Figures can be compared and averaged only if all plugins and all ranks use the same kind of memory.
Result<void> BenchSetup::allocateMemory(const Result<std::shared_ptr<Gpu>>& gpu) {
  int pointerSupport = ~0;
  for (const BenchReport::Plugin& plugin : report_.plugins) pointerSupport &= plugin.device.pointerSupport;
  const std::vector<std::string> obstacles =
      WEFT_TRY(group_.allGather(gpu ? obstacleToGpuMemory(pointerSupport) : gpu.error().message));
  const auto first = std::ranges::find_if_not(obstacles, &std::string::empty);
  const size_t size = options_.operation == Operation::Send ? Pair::memoryNeeded(options_.largestSize(), options_.pass)
                                                            : Collectives::memoryNeeded(options_, group_.size());
  std::string reason;
  if (first == obstacles.end()) {
    memory_ = WEFT_TRY(Memory::allocateOn(*gpu, size, pointerSupport));
  } else {
    memory_ = WEFT_TRY(Memory::allocate(size));
    reason = first == obstacles.begin() ? *first : base::format("on rank {} {}", first - obstacles.begin(), *first);
  }
  report_.memory = memory_.use(base::printable(reason));
  report_.options.pass.marks = !memory_.onGpu;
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
    candidates_.push_back(std::make_unique<AllPairs>(net, group_, memory_, report_, scramble(candidates_.size())));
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
  candidates_.push_back(
      std::make_unique<Collectives>(std::move(algorithm), group_, memory_, options_, scramble(candidates_.size())));
}

}  // namespace weft::cli
