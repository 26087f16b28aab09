#include "functional/collnet/job.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <optional>

#include "functional/collnet/scenarios.h"

namespace weft::functional {
namespace {

std::optional<std::string> realHost;

}  // namespace

void runJobsOnRealHosts(std::string aggregatorHost) { realHost = std::move(aggregatorHost); }

Aggregator::Aggregator(std::string host, std::string options) : host_(std::move(host)), options_(std::move(options)) {
  spawn();
}

void Aggregator::restart() {
  close(output_);
  spawn();
  address();
}

void Aggregator::spawn() {
  output_ = memfd_create("aggregator", MFD_CLOEXEC);
  std::array<std::string, 3> words{
      "/bin/sh", "-c", text("exec ./weft aggregator --verbose --listen '", host_, ":", port_, "' ", options_)};
  const std::array<char*, 4> arguments{words[0].data(), words[1].data(), words[2].data(), nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  CHECK_EQ(posix_spawn_file_actions_adddup2(&actions, output_, STDOUT_FILENO), 0);
  CHECK_EQ(posix_spawn(&process_, arguments[0], &actions, nullptr, arguments.data(), environ), 0);
  posix_spawn_file_actions_destroy(&actions);
}

Aggregator::~Aggregator() {
  if (process_ != 0) terminate();
  close(output_);
}

std::string Aggregator::address() {
  const std::string announcement = text("listening on ", host_, ":");
  waitFor("an aggregator to listen", [&] {
    std::array<char, 512> printed{};
    CHECK(pread(output_, printed.data(), printed.size() - 1, 0) >= 0);
    const std::string_view lines = printed.data();
    if (!contains(lines, "\n")) {
      if (waitpid(process_, nullptr, WNOHANG) != 0) fail("an aggregator ended at its start");
      return false;
    }
    CHECK(lines.find(announcement) < lines.find('\n'));
    port_ = std::atoi(&lines[lines.find(announcement) + announcement.size()]);
    return true;
  });
  return text(host_, ":", port_);
}

void Aggregator::checkRunning() const {
  int status = 0;
  if (waitpid(process_, &status, WNOHANG) == 0) return;
  fail(WIFSIGNALED(status) ? text("an aggregator died: ", strsignal(WTERMSIG(status))) : "an aggregator has exited");
}

void Aggregator::terminate() { CHECK_EQ(endWith(SIGTERM), 0); }

void Aggregator::kill() { CHECK(WIFSIGNALED(endWith(SIGKILL))); }

int Aggregator::endWith(int signal) {
  trace(text("sending signal ", signal, " to the aggregator at ", host_, ":", port_));
  CHECK_EQ(::kill(process_, signal), 0);
  int status = 0;
  waitFor("an aggregator to end", [&] { return waitpid(process_, &status, WNOHANG) == process_; });
  process_ = 0;
  return status;
}

Job::Job(Rank& self, int aggregators, const std::string& options) : self_(self) {
  if (self.index() != 0) {
    for (int i = 0; i < aggregators; ++i) addAggregator(0, "");
    return;
  }
  for (int i = 0; i < aggregators; ++i) aggregators_.emplace_back(realHost.value_or("127.0.0.1"), options);
  for (Aggregator& aggregator : aggregators_) addAggregator(0, aggregator.address());
}

void Job::addAggregator(int owner, const std::string& address) {
  using Text = std::array<char, 64>;
  Text shared{};
  address.copy(shared.data(), shared.size() - 1);
  if (owner != 0 && self_.index() == owner) self_.tell(0, shared);
  if (owner != 0 && self_.index() == 0) shared = self_.hear<Text>(owner);
  shared = self_.broadcast(shared);
  setVariable("WEFT_AGGREGATORS",
              text(variable("WEFT_AGGREGATORS"), aggregatorCount_++ == 0 ? "" : ",", shared.data()));
}

CollNet& Job::plugin() {
  if (!plugin_) plugin_ = startCollNet(std::max(self_.abi(), kFirstAbiWithWindows));
  return *plugin_;
}

std::string Job::reducers() const {
  return aggregatorCount_ == 0 ? "embedded reducers" : text(aggregatorCount_, " aggregator");
}

void addForBothReducers(Scenarios& scenarios, const std::string& name, int ranks, Mode modes, void (*run)(Job&),
                        Load load) {
  for (const int aggregators : {0, 2}) {
    const auto inJob = [=](Rank& self) {
      Job job(self, aggregators);
      if (realHost) job.plugin();
      run(job);
    };
    scenarios.push_back(
        {text("collnet/", name, aggregators == 0 ? "/embedded" : "/aggregators"), ranks, modes, inJob, load});
  }
}

}  // namespace weft::functional
