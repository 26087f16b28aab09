// Real NCCL over the network on one GPU. tests/gpu/run starts it with the right environment.
#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/text.h"
#include "cli/numbers.h"
#include "gpu/die.h"
#include "gpu/modes.h"

namespace weft::gpu {
namespace {

constexpr int kMaxRanks = 16;
constexpr size_t kMaxBytes = size_t{4} << 30;

int parseBetween(const std::string& text, int lowest, int highest) {
  const auto number = cli::parseUnsigned(text);
  if (!number || std::cmp_less(*number, lowest) || std::cmp_greater(*number, highest)) {
    die("'{}' is not a number from {} to {}", text, lowest, highest);
  }
  return static_cast<int>(*number);
}

template <class Enum>
std::vector<Enum> parseNames(const std::string& list, std::span<const std::string_view> names) {
  std::vector<Enum> parsed;
  for (const std::string_view name : base::split(list, ',')) {
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) die("'{}' is not one of the names that --help gives, such as {}", name, names.front());
    parsed.push_back(static_cast<Enum>(found - names.begin()));
  }
  return parsed;
}

std::optional<Scope> parseScope(const std::string& mode) {
  if (mode == "check") return Scope::Net;
  if (mode == "CollnetChain") return Scope::CollnetChain;
  if (mode == "CollnetDirect") return Scope::CollnetDirect;
  return std::nullopt;
}

void run(std::vector<std::string> arguments) {
  if (arguments.size() == 7 && arguments[0] == "one-sided") {
    const Job job{arguments[3], arguments[4], parseBetween(arguments[5], 2, kMaxRanks)};
    const auto rank =
        arguments[6] == "all" ? std::nullopt : std::optional(parseBetween(arguments[6], 0, job.ranks - 1));
    return runOneSided(job, rank, arguments[1], arguments[2]);
  }
  const bool registers = std::erase(arguments, "--register") > 0;
  const std::optional<Scope> check = parseScope(arguments.size() == 5 ? arguments[0] : "");
  const bool speed = arguments.size() == 8 && arguments[0] == "speed";
  if (arguments.size() != 5 && !speed) {
    die("usage: nccl_ranks check|CollnetChain|CollnetDirect [--register] LIBNCCL FOLDER RANKS RANK|all\n"
        "   or: nccl_ranks once|destroy|abort|split|non-blocking|one-cta|graphs|long LIBNCCL FOLDER RANKS RANK\n"
        "   or: nccl_ranks speed LIBNCCL FOLDER RANKS RANKS-PER-NODE COLLECTIVE,... VALUES,... SIZE,...\n"
        "   or: nccl_ranks one-sided LIBRARY CASE LIBNCCL FOLDER RANKS RANK|all\n"
        "Each process needs the NCCL_HOSTID of its node.");
  }
  if (std::getenv("NCCL_NET") == nullptr) die("set NCCL_NET, or NCCL silently replaces a plugin that fails to load");
  Job job{arguments[1], arguments[2], parseBetween(arguments[3], 2, kMaxRanks), registers};
  if (check && arguments[4] == "all") return checkCollectivesInThreads(job, *check);
  if (check) return checkCollectives(job, parseBetween(arguments[4], 0, job.ranks - 1), *check);
  if (!speed) {
    if (!checkLifeCycle(job, parseBetween(arguments[4], 0, job.ranks - 1), arguments[0]))
      die("there is no mode '{}'", arguments[0]);
    return;
  }
  const auto sizes = base::parseSizes(arguments[7], kMaxBytes);
  if (!sizes) die("{}", sizes.error().message);
  job.ranksPerNode = parseBetween(arguments[4], 1, job.ranks);
  timeCollectives(job, {parseNames<Collective>(arguments[5], kCollectiveNames),
                        parseNames<Values>(arguments[6], kValuesNames), *sizes});
}

}  // namespace
}  // namespace weft::gpu

int main(int argc, char** argv) { weft::gpu::run({argv + 1, argv + argc}); }
