// The only file that compiles CLI11, which is slow to compile.
#include "cli/command_line.h"

#include <CLI/CLI.hpp>
#include <cstdlib>

#include "cli/numbers.h"
#include "cli/try.h"
#include "config.h"
#include "nccl/types.h"

namespace weft::cli {
namespace {

constexpr const char* kDefaultSizes = "8,64,512,4K,32K,256K,1M,4M";
constexpr double kDaySeconds = 86400;
constexpr int kMaxCount = 100000;

constexpr const char* kExamples = R"(Examples:
  weft bench           measure the plugin between two local ranks
  weft bench --help    the options of that command)";

constexpr const char* kBenchExamples = R"(Examples:
  weft bench                                           two local ranks on loopback
  weft bench --sizes 8,1M --time 1 --json              chosen sizes, for a script
  weft bench --plugin /opt/other/libnccl-net.so        Weft against another plugin
  srun -N 2 weft bench                                 across hosts, under a launcher
  mpirun -H a,b weft bench
  torchrun --nnodes 2 ... --no-python weft bench
  weft bench --rank 0 --ranks 2 --coordinator a:7400   by hand: this on host a,
  weft bench --rank 1 --ranks 2 --coordinator a:7400   and this on host b)";

// Numbers are read here because CLI11 takes "010" as octal, lets "nan" through a range and calls "x" out of range.
template <class Target>
CLI::Option* addCount(CLI::App& app, const std::string& name, Target& target, int lowest, int highest,
                      const std::string& help) {
  const auto read = [=, &target](const std::string& text) {
    const auto count = parseUnsigned(text);
    if (!count || std::cmp_less(*count, lowest) || std::cmp_greater(*count, highest)) {
      throw CLI::ValidationError(name, base::format("'{}' is not a whole number from {} to {}", text, lowest, highest));
    }
    target = static_cast<int>(*count);
  };
  return app.add_option_function<std::string>(name, read, help)->type_name("N");
}

CLI::Option* addSeconds(CLI::App& app, const std::string& name, Seconds& target, double lowest,
                        const std::string& help) {
  const auto read = [=, &target](const std::string& text) {
    char* end = nullptr;
    const double seconds = std::strtod(text.c_str(), &end);
    if (*end != '\0' || !(seconds >= lowest && seconds <= kDaySeconds)) {
      throw CLI::ValidationError(
          name, base::format("'{}' is not a number of seconds from {} to {}", text, lowest, kDaySeconds));
    }
    target = Seconds(seconds);
  };
  return app.add_option_function<std::string>(name, read, help)
      ->type_name("SECONDS")
      ->default_str(base::format("{}", target.count()));
}

void addSizes(CLI::App& app, std::vector<size_t>& sizes) {
  const auto read = [&sizes](const std::string& list) {
    auto parsed = parseSizes(list, BenchOptions::kMaxMessageBytes);
    if (!parsed) throw CLI::ValidationError("--sizes", parsed.error().message);
    sizes = std::move(*parsed);
  };
  read(kDefaultSizes);
  app.add_option_function<std::string>("--sizes", read, "Message sizes; K, M and G are powers of 1024")
      ->type_name("LIST")
      ->default_str(kDefaultSizes);
}

void addLaunchOptions(CLI::App& app, LaunchOptions& options) {
  const auto setCoordinator = [&options](const std::string& text) { options.coordinator = text; };
  for (CLI::Option* option :
       {addCount(app, "--rank", options.rank, 0, kMaxRanks - 1, "This process's rank, when starting ranks by hand"),
        addCount(app, "--ranks", options.ranks, 2, kMaxRanks, "The number of ranks; by itself, starts them locally"),
        app.add_option_function<std::string>("--coordinator", setCoordinator, "Where rank 0 listens for the others")
            ->type_name("HOST:PORT"),
        addSeconds(app, "--timeout", options.timeout, 1, "The longest wait for a rank or a message")}) {
    option->group("Ranks");
  }
}

void addBench(CLI::App& program, BenchOptions& options, std::optional<Command>& chosen) {
  CLI::App& app = *program.add_subcommand("bench", "Measure latency and bandwidth, and check the data");
  app.footer(kBenchExamples);
  app.callback([&] { chosen = options; });
  addSizes(app, options.sizes);
  addCount(app, "--in-flight", options.inFlight, 1, nccl::kMaxRequests, "Messages in flight when measuring bandwidth")
      ->default_str(std::to_string(options.inFlight));
  addSeconds(app, "--time", options.time, 0.001, "How long to time each figure of each size, per repetition");
  addCount(app, "--repetitions", options.repetitions, 1, kMaxCount, "How many measurements each median is taken from")
      ->default_str(std::to_string(options.repetitions));
  addCount(app, "--device", options.device, 0, kMaxCount, "The plugin's device")
      ->default_str(std::to_string(options.device));
  CLI::Option* plugin = app.add_option("--plugin", options.plugins, "Also run this NCCL net plugin; may be repeated")
                            ->type_name("PATH")
                            ->allow_extra_args(false);
  app.add_flag("--without-weft", options.withoutWeft, "Run only the plugins named")->needs(plugin);
  app.add_flag("--json", options.json, "Print JSON instead of a table");
  app.add_flag("-v,--verbose", options.verbose, "Show the plugins' INFO lines as well as their warnings");
  addLaunchOptions(app, options.launch);
}

}  // namespace

Result<Command> parseCommandLine(int argc, const char* const* argv) {
  CLI::App program("Tools for Weft, an NCCL network plugin over libfabric.", "weft");
  program.set_version_flag("--version", "weft " PACKAGE_VERSION);
  program.footer(kExamples);
  program.require_subcommand(0, 1);

  std::optional<Command> chosen;
  BenchOptions bench;
  addBench(program, bench, chosen);

  try {
    program.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    return Command(ShowText{std::string(base::trim(program.help()))});
  } catch (const CLI::CallForVersion& version) {
    return Command(ShowText{version.what()});
  } catch (const CLI::ParseError& error) {
    return fail(Status::InvalidUsage, "{} (see --help)", error.what());
  }
  if (!chosen) return fail(Status::InvalidUsage, "a command is needed\n\n{}", base::trim(program.help()));
  return *std::move(chosen);
}

}  // namespace weft::cli
