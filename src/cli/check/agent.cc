#include "cli/check/agent.h"

#include <filesystem>

#include "base/file.h"
#include "base/try.h"
#include "cli/check/aggregators.h"
#include "cli/check/survey.h"
#include "cli/check/trial_end.h"
#include "cli/console.h"
#include "cli/environment.h"
#include "cli/net/plugin_log.h"

namespace weft::cli {
namespace {

// The plugin's own warning says more than the code that it returned.
std::string encodedReply(const Result<Reply>& result, Symptom symptom = Symptom::None) {
  if (result) return encoded(*result);
  const std::string warning = lastPluginWarning();
  return encoded(
      Reply{.error = result.error().message + (warning.empty() ? "" : " (" + warning + ")"), .symptom = symptom});
}

// The child process. It performs one task, or a Listen and then the Run that comes from `parent`.
Result<void> childMain(const Task& first, const NicInfo& nic, MessageSocket& parent, bool verbose) {
  if (first.kind == Task::Kind::Survey) {
    verbose ? showLog(true) : keepWarnings();
    parent.send(kDataFrame, encodedReply(surveyHost(first)));
    return {};
  }
  const nccl::Logger logger = makePluginLogger(hostName(), verbose ? PluginLog::WarningsAndInfo : PluginLog::Nothing);
  if (first.kind == Task::Kind::TryAggregators) {
    parent.send(kDataFrame, encodedReply(tryAggregators(first, logger)));
    return {};
  }
  TrialEnd end;
  parent.send(kDataFrame, encodedReply(end.listen(first, nic, logger)));
  const std::optional<Task> second = decoded<Task>(parent.await(2 * first.limit() + kReplyMargin));
  if (!second) return {};
  const Result<Reply> result = end.run(*second);
  parent.send(kDataFrame, encodedReply(result, end.symptom()));
  if (end.symptom() == Symptom::WrongData) return {};  // so the other host need not time out
  parent.await(2 * first.limit() + kReplyMargin);      // keeps the comms open for the other host, until it is killed
  return {};
}

// The name alone does not tell, since cloned hosts may share one.
std::string networkIdentity() {
  std::error_code ignored;
  return hostName() + base::readFile("/proc/sys/kernel/random/boot_id") +
         std::filesystem::read_symlink("/proc/self/ns/net", ignored).string();
}

}  // namespace

Result<Outcome> conclude(const Task& finish) {
  if (finish.text.empty()) return Outcome::Success;
  if (finish.kind == Task::Kind::Finish) return failure(Status::RemoteError, base::printable(finish.text));
  printError("degraded: " + base::printable(finish.text));
  return Outcome::Degraded;
}

Reply Agent::perform(const Task& task) {
  if (task.kind != Task::Kind::Run) child_.reset();
  if (task.kind == Task::Kind::Heartbeat) return {};
  Result<Reply> reply = askChild(task);
  if (!reply) reply = Reply{.error = reply.error().message};
  reply->host = hostName();
  reply->network = networkIdentity();
  for (const NicInfo& nic : reply->nics) nics_[nic.name] = nic;
  return *std::move(reply);
}

Result<Outcome> Agent::serve(MessageSocket& rankZero, Seconds timeout) {
  for (Seconds limit = timeout + kReplyMargin;;) {
    const std::optional<Task> task = decoded<Task>(rankZero.await(limit));
    if (!task) {
      return fail(Status::RemoteError, "rank 0 {}",
                  rankZero.end() ? "is gone, or has given this rank up" : "has gone silent: it is stuck or cut off");
    }
    if (task->kind == Task::Kind::Finish || task->kind == Task::Kind::FinishDegraded) return conclude(*task);
    rankZero.send(kDataFrame, encoded(perform(*task)));
    limit = task->limit() + kReplyMargin + timeout;
  }
}

Result<Reply> Agent::askChild(const Task& task) {
  if (task.kind != Task::Kind::Run) {
    child_ = WEFT_TRY(ChildProcess::start(
        [&](MessageSocket& parent) { return childMain(task, nics_[task.text], parent, verbose_); }));
  }
  if (!child_) return fail(Status::InvalidUsage, "it was told to run a trial without listening first");
  if (task.kind == Task::Kind::Run) child_->socket.send(kDataFrame, encoded(task));
  if (std::optional<Reply> reply = decoded<Reply>(child_->socket.await(task.limit()))) return *std::move(reply);
  if (child_->socket.end()) return fail(Status::SystemError, "the process that used the NIC crashed");
  return fail(Status::SystemError, "it did not finish within {:g} s (see --patience)", task.limit().count());
}

}  // namespace weft::cli
