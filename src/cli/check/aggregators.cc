#include "cli/check/aggregators.h"

#include "base/environment.h"
#include "base/try.h"
#include "cli/bench/collective/collnet.h"
#include "cli/net/plugin_log.h"
#include "cli/net/plugin_path.h"
#include "plugin/aggregator_probe.h"

namespace weft::cli {

// The probe names a fault in the same words on every host. Only a group shows that data can pass too.
Result<Reply> tryAggregators(const Task& task, nccl::Logger logger) {
  const base::Settings settings = WEFT_TRY(base::readSettings(base::currentEnvironment()));
  std::vector<std::string> problems;
  for (const auto& [name, state, detail] :
       plugin::probeAggregators(settings, task.text, std::chrono::milliseconds(task.patienceMs))) {
    if (state != plugin::AggregatorHealth::State::Serving)
      problems.push_back(base::format("{}: {}: {}", name, nameOf(state), detail));
  }
  if (!problems.empty()) return Reply{.error = base::join(problems, "; ")};

  base::setVariable("WEFT_PEER_TIMEOUT", base::format("{}", task.patience().count()));
  const std::string path = WEFT_TRY(findOwnPlugin());
  const std::unique_ptr<NetPlugin> plugin = WEFT_TRY(NetPlugin::load(path, logger));
  const std::unique_ptr<CollNet> collNet = WEFT_TRY(CollNet::load(path, logger));
  if (!collNet) return fail(Status::SystemError, "{} has no CollNet", path);
  const Result<void> joined = collNet->join(0, 0, [](const ListenHandle& own) { return std::vector{own}; });
  // A group that lacks only some of them goes on, with a warning.
  const std::string warning = lastPluginWarning("collnet");
  if (warning.empty()) return Reply{.error = joined ? "" : joined.error().message};
  // Of a failed connection the group knows only that "an earlier warning" has the cause.
  const std::string cause =
      warning.find("earlier warning") != std::string::npos ? lastPluginWarningWithout("collnet") : "";
  return Reply{.error = cause.empty() ? warning : base::format("{} (that warning: {})", warning, cause)};
}

}  // namespace weft::cli
