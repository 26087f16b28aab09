// run-on-hosts: the contract, aborts and CollNet on the NICs of two real hosts. The first host orders each step and
// writes the report. It is started like `weft check`, and needs no MPI library.
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "base/codec.h"
#include "base/host_port.h"
#include "base/try.h"
#include "cli/check/wire.h"
#include "cli/console.h"
#include "cli/environment.h"
#include "cli/launch/launch.h"
#include "cli/nccl_conf.h"
#include "functional/collnet/job.h"
#include "functional/hosts/cases.h"
#include "functional/hosts/options.h"
#include "functional/hosts/report.h"
#include "host/system.h"

namespace weft::hosts {
namespace {

// The first step, unless --skip names it.
constexpr std::string_view kDoctorStep = "weft/doctor";
// After these, the other cases of that protocol would only wait in vain too.
constexpr int kMostFailuresInARow = 5;

// From the first host to the second.
struct Order {
  static void fields(auto& self, auto& io) { io(self.step, self.limitMs, self.address, self.port, self.token); }

  std::string step{};  // empty at the end
  uint32_t limitMs = 0;
  std::string address{};  // the first host's
  uint16_t port = 0;      // a free one there
  std::string token{};    // for the aggregators of this run
};

struct Entry {
  Step step;
  bool isCommand = false;
  bool asSendRecv = false;
};

[[noreturn]] void execute(std::vector<std::string> words) {
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  execv(arguments[0], arguments.data());
  functional::fail(base::format("cannot run {}: {}", words[0], base::explainErrno(errno)));
}

// The steps read `order` when they run.
std::vector<Entry> listSteps(const HostOptions& options, const Order& order) {
  std::vector<Entry> entries;
  const auto describeHost = [](functional::Mail&, int) { execute({WEFT_DESCRIBE_HOST, "./weft"}); };
  entries.push_back({{.name = std::string(kDoctorStep), .run = describeHost}, true});
  for (const std::string command : {"check", "bench"}) {
    const auto run = [&, command](functional::Mail&, int rank) {
      std::vector<std::string> words{
          "./weft",  command, "--rank",        std::to_string(rank),
          "--ranks", "2",     "--coordinator", base::HostPort{order.address, order.port}.text()};
      if (command == "bench" && !options.plugin.empty())
        words.insert(words.end(), {"--without-weft", "--plugin", options.plugin});
      execute(std::move(words));
    };
    entries.push_back({{.name = "weft/" + command, .run = run}, true});
  }
  for (const functional::HostCase& chosen : functional::hostCases(options.cases.abi)) {
    const auto run = [&, chosen](functional::Mail& mail, int rank) {
      for (const char* name : {"WEFT_COLLNET", "WEFT_AGGREGATORS", "WEFT_TOKEN_FILE"}) unsetenv(name);
      functional::setVariable("WEFT_TOKEN", order.token);
      if (chosen.asSendRecv) functional::setVariable("WEFT_PROTOCOL", "sendrecv");
      const std::string address = base::HostPort{order.address, 0}.text();
      functional::runJobsOnRealHosts(address.substr(0, address.rfind(':')));
      chosen.run(mail, rank);
    };
    entries.push_back({{chosen.name, chosen.ranks, chosen.killsARank, run}, false, chosen.asSendRecv});
  }
  return entries;
}

std::vector<Entry> selectSteps(std::vector<Entry> entries, const functional::Options& options) {
  std::vector<std::string> names(entries.size());
  std::ranges::transform(entries, names.begin(), [](const Entry& entry) { return entry.step.name; });
  options.checkEachPatternMatches(names);
  const bool protocolIsGiven = !cli::variable("WEFT_PROTOCOL").empty();
  std::erase_if(entries, [&](const Entry& entry) {
    if (entry.step.name == kDoctorStep) return !functional::Options{{}, options.exclusions}.selects(entry.step.name);
    return !options.selects(entry.step.name) || (entry.asSendRecv && protocolIsGiven);
  });
  return entries;
}

Result<uint16_t> freePortAt(const base::IpAddress& ip) {
  const base::SocketAddress any(ip, 0);
  const host::Descriptor socket = host::openTcpSocket(any.family());
  if (const int error = socket ? host::listenOn(socket, any) : errno) {
    return fail(Status::SystemError, "cannot listen at {}: {}", ip.text(), base::explainErrno(error));
  }
  return base::SocketAddress::boundTo(socket.get()).value_or(any).port();
}

// The address at which the second host has reached this one.
base::IpAddress ownAddress(const cli::MessageSocket& other) {
  constexpr std::string_view kMapped = "::ffff:";
  const auto bound = base::SocketAddress::boundTo(other.descriptor());
  const std::string text = bound ? bound->ip().text() : "127.0.0.1";
  return base::IpAddress::parse(text.substr(text.starts_with(kMapped) ? kMapped.size() : 0))
      .value_or(base::IpAddress());
}

Result<void> lead(cli::MessageSocket& other, const HostOptions& options, const std::vector<Entry>& entries,
                  Order& order) {
  Report report(options.output);
  const base::IpAddress address = ownAddress(other);
  host::SystemEntropy entropy;
  order = {.address = address.text(), .token = base::format("{:016x}{:016x}", entropy.next(), entropy.next())};
  const cli::Stopwatch whole;
  std::string obstacle;
  std::map<bool, int> failuresInARow;  // by Entry::asSendRecv
  for (const Entry& entry : entries) {
    WEFT_TRY(report.save(false));
    const cli::Seconds limit = std::min(options.caseLimit, options.deadline - whole.elapsed());
    if (limit <= cli::Seconds() && obstacle.empty()) obstacle = "the time was up (--deadline)";
    int& failures = failuresInARow[entry.asSendRecv];
    if (!obstacle.empty() || failures >= kMostFailuresInARow) {
      WEFT_TRY(
          cli::printLine(report.addNotRun(entry.step.name, obstacle.empty() ? "too many failed in a row" : obstacle)));
      continue;
    }
    order.step = entry.step.name;
    order.limitMs = static_cast<uint32_t>(limit.count() * 1000);
    order.port = WEFT_TRY(freePortAt(address));
    other.send(cli::kDataFrame, cli::encoded(order));
    const cli::Stopwatch took;
    Result<Outcomes> outcomes = runStep(entry.step, 0, other, limit);
    if (!outcomes) {
      obstacle = outcomes.error().message;
      outcomes = Outcomes{{{}, {obstacle, ""}}};
    }
    for (Outcome& outcome : *outcomes) {
      if (!outcome.failure.empty() && whole.elapsed() > options.deadline) outcome.failure += ", as --deadline ran out";
    }
    failures = std::ranges::all_of(*outcomes, &std::string::empty, &Outcome::failure) ? 0 : failures + 1;
    WEFT_TRY(cli::printLine(report.add(entry.step.name, *outcomes, took.elapsed(), entry.isCommand)));
  }
  WEFT_TRY(report.save(true));
  const std::string summary =
      base::format("{}; the report is {} on {}", report.summary(), options.output, cli::hostName());
  Result<void> result = report.passed() ? cli::printLine(summary) : failure(Status::RemoteError, summary);
  other.send(cli::kDataFrame, cli::encoded(Order()));
  return result;
}

// It succeeds even if steps fail, since a launcher might otherwise end the first host before the report is written.
Result<void> follow(cli::MessageSocket& other, const std::vector<Entry>& entries, Order& order) {
  for (;;) {
    std::optional<Order> next = cli::decoded<Order>(other.await(4 * kAnswerMargin));
    if (!next) return fail(Status::RemoteError, "the first host {}", other.end() ? "went away" : "stopped answering");
    order = *std::move(next);
    if (order.step.empty()) return {};
    const auto entry = std::ranges::find_if(entries, [&](const Entry& it) { return it.step.name == order.step; });
    if (entry == entries.end()) {
      return fail(Status::InvalidUsage, "there is no step {} here; use one build on both hosts",
                  base::printable(order.step));
    }
    WEFT_TRY(runStep(entry->step, 1, other, std::chrono::milliseconds(order.limitMs)));
  }
}

Result<void> run(const HostOptions& options) {
  Order order;
  const std::vector<Entry> all = listSteps(options, order);
  const std::vector<Entry> selected = selectSteps(all, options.cases);
  if (options.cases.list) {
    for (const Entry& entry : selected) WEFT_TRY(cli::printLine(entry.step.name));
    return {};
  }
  // The cases find the plugin and the tool in the top build folder.
  std::error_code error;
  const std::filesystem::path program = std::filesystem::read_symlink("/proc/self/exe", error);
  if (!error) std::filesystem::current_path(program.parent_path() / "../..", error);
  if (error) return fail(Status::SystemError, "cannot find the build folder: {}", error.message());
  if (!options.plugin.empty()) functional::setPluginPath(options.plugin);
  cli::applyNcclConf();
  cli::raiseDescriptorLimit();
  const auto onHost = [&](cli::JobSockets job) -> Result<cli::Outcome> {
    if (job.size != kHosts)
      return fail(Status::InvalidUsage, "start one rank on each of two hosts, not {} ranks", job.size);
    cli::MessageSocket& other = job.sockets.at(1 - job.rank);
    WEFT_TRY(job.rank == 0 ? lead(other, options, selected, order) : follow(other, all, order));
    return cli::Outcome::Success;
  };
  WEFT_TRY(cli::launchWithSockets(options.launch, cli::MissingRanks::FailTheRun, onHost));
  return {};
}

}  // namespace
}  // namespace weft::hosts

int main(int argc, char** argv) {
  const weft::Result<void> result = weft::hosts::run(weft::hosts::parseHostOptions(argc, argv));
  if (!result) weft::cli::printError(result.error().message);
  return result ? EXIT_SUCCESS : EXIT_FAILURE;
}
