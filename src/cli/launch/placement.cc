#include "cli/launch/placement.h"

#include <array>
#include <climits>
#include <initializer_list>

#include "base/host_port.h"
#include "base/try.h"
#include "cli/numbers.h"

namespace weft::cli {
namespace {

constexpr const char* kLoopback = "127.0.0.1";

// What one launcher tells its ranks.
struct Launcher {
  const char* rankVariable;
  const char* sizeVariable;
  std::string job{};                 // the same on all ranks
  std::vector<std::string> hosts{};  // of rank 0, if known
  bool speaksPmi = false;
  bool speaksPmix = false;
};

std::string firstSet(const Variables& variables, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (std::string value = variables(name); !value.empty()) return value;
  }
  return {};
}

std::vector<std::string> listOf(const std::string& host) {
  return host.empty() ? std::vector<std::string>{} : std::vector{host};
}

std::optional<Launcher> torchrun(const Variables& variables) {
  return Launcher{"RANK", "WORLD_SIZE", "torch" + variables("MASTER_PORT"), listOf(variables("MASTER_ADDR"))};
}

std::optional<Launcher> openMpi(const Variables& variables) {
  Launcher launcher{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
                    firstSet(variables, {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"})};
  const std::string mpirun = variables("OMPI_MCA_orte_hnp_uri");  // gone in Open MPI 5
  const std::string daemon = variables("OMPI_MCA_orte_local_daemon_uri");
  const bool isRankZero = variables(launcher.rankVariable) == "0";
  // mpirun's own host comes first in this list. Rank 0 runs there, or else on the second, whose daemon has number 1.
  const std::string second = secondOpenMpiHost(variables("OMPI_MCA_orte_node_regex"));
  if (variables("OMPI_COMM_WORLD_LOCAL_SIZE") == variables(launcher.sizeVariable)) {
    launcher.hosts = {kLoopback};
  } else if (const std::string master = variables("MASTER_ADDR"); !master.empty()) {
    launcher.hosts = {master};
  } else if (mpirun.empty()) {
    launcher.hosts = listOf(firstSlurmHost(firstSet(variables, {"SLURM_JOB_NODELIST", "SLURM_NODELIST"})));
    launcher.speaksPmix = !variables("PMIX_NAMESPACE").empty();
  } else if (!isRankZero || daemon.empty() || daemon == mpirun) {
    launcher.hosts = hostsInOpenMpiUri(mpirun);
    if (!isRankZero && !second.empty()) launcher.hosts.push_back(second);
  } else if (daemon.find(".1;") != std::string::npos) {
    launcher.hosts = listOf(second);
  }
  return launcher;
}

std::optional<Launcher> pmi(const Variables& variables) {
  return Launcher{"PMI_RANK", "PMI_SIZE", "pmi", listOf(variables("MASTER_ADDR")), !variables("PMI_FD").empty()};
}

// The mpirun of MPICH and its relatives. Within an allocation it starts its daemons by srun, whose variables linger.
std::optional<Launcher> hydra(const Variables& variables) {
  return variables("MPI_LOCALNRANKS").empty() ? std::nullopt : pmi(variables);
}

std::optional<Launcher> srun(const Variables& variables) {
  const bool inStep = !variables("SLURM_STEP_NUM_TASKS").empty();
  // A batch script has a rank and a task count too, but runs only once.
  if (!inStep && variables("ENVIRONMENT") == "BATCH") return std::nullopt;
  const std::string nodes = firstSet(variables, {"SLURM_STEP_NODELIST", "SLURM_JOB_NODELIST", "SLURM_NODELIST"});
  return Launcher{"SLURM_PROCID", inStep ? "SLURM_STEP_NUM_TASKS" : "SLURM_NTASKS",
                  variables("SLURM_JOB_ID") + "." + variables("SLURM_STEP_ID"),
                  listOf(variables("SLURM_STEP_NUM_NODES") == "1" ? kLoopback : firstSlurmHost(nodes))};
}

// Launchers nest and variables are inherited, so the one that usually runs innermost comes first.
std::optional<Launcher> findLauncher(const Variables& variables) {
  for (const auto describe : std::array{torchrun, openMpi, hydra, srun, pmi}) {
    auto launcher = describe(variables);
    if (launcher && !variables(launcher->rankVariable).empty() && !variables(launcher->sizeVariable).empty()) {
      return launcher;
    }
  }
  return std::nullopt;
}

Result<int> numberIn(const Variables& variables, const char* name, int lowest, int highest) {
  const std::string text = variables(name);
  const auto number = parseUnsigned(text);
  if (number && std::cmp_greater_equal(*number, lowest) && std::cmp_less_equal(*number, highest)) {
    return static_cast<int>(*number);
  }
  return fail(Status::InvalidUsage, "{} is '{}', not a number from {} to {}", name, text, lowest, highest);
}

// FNV-1a, since std::hash may differ between the hosts' libraries.
uint64_t stableHash(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char c : text) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  return hash;
}

// A port that is below both torchrun's usual ports and the kernel's ephemeral ones.
uint16_t portOfJob(uint64_t job) { return static_cast<uint16_t>(20000 + job % 9000); }

Result<Placement> placeByHand(int rank, const LaunchOptions& options) {
  if (!options.ranks || !options.coordinator) {
    return fail(Status::InvalidUsage, "--rank also needs --ranks N and --coordinator HOST:PORT");
  }
  if (rank >= *options.ranks) {
    return fail(Status::InvalidUsage, "--rank {} is not below --ranks {}; ranks count from 0", rank, *options.ranks);
  }
  CoordinatorAddress coordinator = WEFT_TRY(CoordinatorAddress::parse(*options.coordinator));
  return JobMember{rank, *options.ranks, 0, std::move(coordinator), std::nullopt};
}

Result<Placement> placeLocally(const LaunchOptions& options) {
  if (options.coordinator) {
    return fail(Status::InvalidUsage,
                "--coordinator also needs --rank and --ranks, or a launcher that starts two ranks or more");
  }
  return options.ranks ? LocalJob{*options.ranks} : LocalJob{};
}

Result<Placement> placeUnder(const Launcher& launcher, const LaunchOptions& options, const Variables& variables) {
  JobMember member;
  member.ranks = WEFT_TRY(numberIn(variables, launcher.sizeVariable, 1, kMaxRanks));
  member.rank = WEFT_TRY(numberIn(variables, launcher.rankVariable, 0, member.ranks - 1));
  if (member.ranks == 1) return placeLocally(options);  // such as a shell from srun --pty
  if (options.ranks.value_or(member.ranks) != member.ranks) {
    return fail(Status::InvalidUsage, "--ranks contradicts the launcher's {}={}", launcher.sizeVariable, member.ranks);
  }
  if (options.coordinator) {
    member.coordinator = WEFT_TRY(CoordinatorAddress::parse(*options.coordinator));
  } else if (launcher.speaksPmi) {
    member.pmiDescriptor = WEFT_TRY(numberIn(variables, "PMI_FD", 0, INT_MAX));
  } else if (!launcher.hosts.empty() || launcher.speaksPmix) {
    member.asksPmix = launcher.hosts.empty();
    member.job = stableHash(launcher.job);
    member.coordinator = {launcher.hosts, portOfJob(member.job)};
  } else {
    return fail(Status::InvalidUsage,
                "the launcher that set {} does not tell the ranks where rank 0 runs; pass --coordinator HOST:PORT with "
                "rank 0's host and a free port",
                launcher.rankVariable);
  }
  return member;
}

}  // namespace

Result<CoordinatorAddress> CoordinatorAddress::parse(std::string_view text) {
  constexpr uint16_t kDefaultPort = 7400;
  const base::HostPort parsed = WEFT_TRY(base::HostPort::parse(text, kDefaultPort));
  return CoordinatorAddress{{parsed.host}, parsed.port};
}

std::string CoordinatorAddress::text() const {
  std::vector<std::string> forms;
  forms.reserve(hosts.size());
  for (const std::string& host : hosts) forms.push_back(base::HostPort{host, port}.text());
  return base::join(forms, " or ");
}

std::string firstSlurmHost(std::string_view nodeList) {
  enum class Place : uint8_t { Name, FirstNumber, RestOfRange };
  Place place = Place::Name;
  std::string host;
  for (const char c : nodeList) {
    if (place == Place::Name && c == ',') break;
    if (c == '[' || c == ']') {
      place = c == '[' ? Place::FirstNumber : Place::Name;
    } else if (place == Place::FirstNumber && (c == '-' || c == ',')) {
      place = Place::RestOfRange;
    } else if (place != Place::RestOfRange) {
      host += c;
    }
  }
  return host;
}

std::string secondOpenMpiHost(std::string_view regex) {
  // An entry is a name, or PREFIX[WIDTH:RANGE,...]SUFFIX.
  const auto takeUpTo = [&](const char* ends) {
    const std::string_view taken = regex.substr(0, regex.find_first_of(ends));
    regex.remove_prefix(std::min(taken.size() + 1, regex.size()));
    return taken;
  };
  regex = regex.substr(0, regex.find('@'));
  std::vector<std::string> hosts;
  while (!regex.empty() && hosts.size() < 2) {
    if (regex.find('[') >= regex.find(',')) {
      hosts.emplace_back(takeUpTo(","));
      continue;
    }
    const std::string_view prefix = takeUpTo("[");
    const uint64_t width = std::min<uint64_t>(parseUnsigned(takeUpTo(":")).value_or(0), HOST_NAME_MAX);
    const std::vector<std::string_view> ranges = base::split(takeUpTo("]"), ',');
    const std::string_view suffix = takeUpTo(",");
    for (const std::string_view range : ranges) {
      const uint64_t first = parseUnsigned(range.substr(0, range.find('-'))).value_or(0);
      const uint64_t count = range.find('-') == std::string_view::npos ? 1 : 2;
      for (uint64_t i = 0; i < count; ++i)
        hosts.push_back(base::format("{}{:0{}}{}", prefix, first + i, width, suffix));
    }
  }
  return hosts.size() < 2 ? "" : hosts[1];
}

std::vector<std::string> hostsInOpenMpiUri(std::string_view uri) {
  constexpr std::string_view kAfterScheme = "://";
  std::vector<std::string> hosts;
  for (std::string_view contact : base::split(uri, ';')) {
    const size_t scheme = contact.find(kAfterScheme);
    if (!contact.starts_with("tcp") || scheme == std::string_view::npos) continue;
    contact.remove_prefix(scheme + kAfterScheme.size());
    for (std::string_view host : base::split(contact.substr(0, contact.rfind(':')), ',')) {
      if (host.starts_with('[')) host.remove_prefix(1);
      if (host.ends_with(']')) host.remove_suffix(1);
      hosts.emplace_back(host);
    }
  }
  return hosts;
}

Result<Placement> findPlacement(const LaunchOptions& options, const Variables& variables) {
  if (options.rank) return placeByHand(*options.rank, options);
  const auto launcher = findLauncher(variables);
  return launcher ? placeUnder(*launcher, options, variables) : placeLocally(options);
}

}  // namespace weft::cli
