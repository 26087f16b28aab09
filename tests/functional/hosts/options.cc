#include "functional/hosts/options.h"

#include <getopt.h>

#include <array>
#include <filesystem>

#include "base/text.h"
#include "cli/console.h"
#include "cli/numbers.h"
#include "functional/hosts/step.h"

namespace weft::hosts {
namespace {

constexpr const char* kHelp = R"(Tests Weft on the NICs of two hosts, and writes a report. Start one rank on each:
  mpirun -H a,b --bind-to none run-on-hosts [OPTION...] [PATTERN...]
  srun -N 2 --ntasks-per-node 1 --cpus-per-task 8 run-on-hosts [OPTION...] [PATTERN...]
Without a launcher, both ranks run on this host. Shell patterns match any part of the names of the steps to run.

  --output FILE         the report, written on the first host (weft-report.md)
  --deadline SECONDS    for the whole run (1800)
  --case-limit SECONDS  for each step (180)
  --list                name the steps instead of running them
  --skip PATTERN        leave these steps out
  --plugin PATH         the library to test, in place of this build's; not for weft/doctor and weft/check
  --abi N               use only this version of NCCL's ABI
  --rank 0|1            by hand, together with --coordinator
  --coordinator HOST:PORT  where the first host listens for the second

The exit status is 0 only if every step passed.)";

[[noreturn]] void refuse(const std::string& why) {
  cli::printError(why + " (see --help)");
  std::exit(2);
}

int numberOf(const char* flag, uint64_t lowest, uint64_t highest) {
  const std::optional<uint64_t> number = cli::parseUnsigned(optarg);
  if (!number || *number < lowest || *number > highest) {
    refuse(base::format("--{}: '{}' is not a whole number from {} to {}", flag, optarg, lowest, highest));
  }
  return static_cast<int>(*number);
}

}  // namespace

HostOptions parseHostOptions(int argc, char** argv) {
  constexpr uint64_t kDaySeconds = 86400;
  constexpr std::array<option, 11> kFlags{{{"output", required_argument, nullptr, 'o'},
                                           {"deadline", required_argument, nullptr, 'd'},
                                           {"case-limit", required_argument, nullptr, 't'},
                                           {"list", no_argument, nullptr, 'l'},
                                           {"skip", required_argument, nullptr, 's'},
                                           {"plugin", required_argument, nullptr, 'p'},
                                           {"abi", required_argument, nullptr, 'a'},
                                           {"rank", required_argument, nullptr, 'r'},
                                           {"coordinator", required_argument, nullptr, 'c'},
                                           {"help", no_argument, nullptr, 'h'},
                                           {}}};
  HostOptions options;
  for (int flag = 0; (flag = getopt_long(argc, argv, "h", kFlags.data(), nullptr)) != -1;) {
    if (flag == '?') refuse("the command line is wrong");
    if (flag == 'h') std::exit(cli::printLine(kHelp) ? 0 : 1);
    if (optarg != nullptr && *optarg == '\0') refuse("an option's value is empty");
    if (flag == 'o') options.output = optarg;
    if (flag == 'd') options.deadline = cli::Seconds(numberOf("deadline", 1, kDaySeconds));
    if (flag == 't') options.caseLimit = cli::Seconds(numberOf("case-limit", 1, kDaySeconds));
    if (flag == 'l') options.cases.list = true;
    if (flag == 's') options.cases.exclusions.emplace_back(optarg);
    if (flag == 'p') options.plugin = std::filesystem::absolute(optarg);
    if (flag == 'a')
      options.cases.abi = numberOf("abi", functional::kAbiVersions.front(), functional::kAbiVersions.back());
    if (flag == 'r') options.launch.rank = numberOf("rank", 0, kHosts - 1);
    if (flag == 'c') options.launch.coordinator = optarg;
  }
  if (options.launch.rank) options.launch.ranks = kHosts;
  options.cases.patterns.assign(argv + optind, argv + argc);
  options.output = std::filesystem::absolute(options.output);
  return options;
}

}  // namespace weft::hosts
