// The only file that compiles CLI11, which is slow to compile.
#include "cli/command_line.h"

#include <CLI/CLI.hpp>
#include <climits>
#include <cstdlib>

#include "base/settings.h"
#include "base/try.h"
#include "base/version.h"
#include "cli/help.h"
#include "cli/numbers.h"
#include "nccl/types.h"

namespace weft::cli {
namespace {

constexpr const char* kDefaultSizes = "8,64,512,4K,32K,256K,1M,4M";
constexpr const char* kHostMemoryHelp = "Keep the data in host memory, even where GPUDirect is on";
constexpr double kDaySeconds = 86400;
constexpr int kMaxCount = 100000;
constexpr size_t kMaxAggregatorMemory = size_t{1} << 46;

// `parse` turns the text into a Result.
template <class Target, class Parse>
CLI::Option* addParsed(CLI::App& app, const std::string& name, Target& target, Parse parse, const std::string& help) {
  const auto read = [=, &target](const std::string& text) {
    auto parsed = parse(text);
    if (!parsed) throw CLI::ValidationError(name, parsed.error().message);
    target = std::move(*parsed);
  };
  return app.add_option_function<std::string>(name, read, help);
}

// Numbers are read here because CLI11 takes "010" as octal, lets "nan" through a range and calls "x" out of range.
template <class Target, class Number>
CLI::Option* addCount(CLI::App& app, const std::string& name, Target& target, Number lowest, Number highest,
                      const std::string& help) {
  const auto parse = [=](const std::string& text) -> Result<Number> {
    const auto count = parseUnsigned(text);
    if (count && std::cmp_greater_equal(*count, lowest) && std::cmp_less_equal(*count, highest))
      return static_cast<Number>(*count);
    return fail(Status::InvalidArgument, "'{}' is not a whole number from {} to {}", text, lowest, highest);
  };
  return addParsed(app, name, target, parse, help)->type_name("N");
}

CLI::Option* addSeconds(CLI::App& app, const std::string& name, Seconds& target, double lowest,
                        const std::string& help) {
  const auto parse = [=](const std::string& text) -> Result<Seconds> {
    char* end = nullptr;
    const double seconds = std::strtod(text.c_str(), &end);
    if (*end == '\0' && seconds >= lowest && seconds <= kDaySeconds) return Seconds(seconds);
    return fail(Status::InvalidArgument, "'{}' is not a number of seconds from {} to {}", text, lowest, kDaySeconds);
  };
  return addParsed(app, name, target, parse, help)
      ->type_name("SECONDS")
      ->default_str(base::format("{}", target.count()));
}

// "a, b or c".
std::string listOfChoices(std::span<const std::string_view> names) {
  return base::format("{} or {}", base::join(std::vector<std::string>(names.begin(), names.end() - 1)), names.back());
}

// `names` is indexed by Enum. Case, hyphens and underscores do not matter, so that NCCL's "AllReduce" is "all-reduce".
template <class Enum>
Result<Enum> parseChoice(std::string_view text, std::span<const std::string_view> names) {
  const auto lettersOf = [](std::string_view word) {
    std::string letters = base::lowercase(word);
    std::erase_if(letters, [](char c) { return c == '-' || c == '_'; });
    return letters;
  };
  for (size_t index = 0; index < names.size(); ++index) {
    if (lettersOf(text) == lettersOf(names[index])) return static_cast<Enum>(index);
  }
  return fail(Status::InvalidArgument, "'{}' is not {}", text, listOfChoices(names));
}

Result<std::vector<Method>> parseMethods(std::string_view list) {
  std::vector<Method> methods;
  for (const auto text : base::split(list, ',')) methods.push_back(WEFT_TRY(parseChoice<Method>(text, kMethodNames)));
  if (methods.empty()) return fail(Status::InvalidArgument, "the list is empty; name {}", listOfChoices(kMethodNames));
  return methods;
}

void addSizes(CLI::App& app, std::vector<size_t>& sizes) {
  const auto read = [](std::string_view list) { return parseSizes(list, BenchOptions::kMaxMessageBytes); };
  sizes = *read(kDefaultSizes);
  addParsed(app, "--sizes", sizes, read, "Message sizes; K, M and G are powers of 1024")
      ->type_name("LIST")
      ->default_str(kDefaultSizes);
}

void addLaunchOptions(CLI::App& app, LaunchOptions& options, const std::string& timeoutHelp) {
  const auto setCoordinator = [&options](const std::string& text) { options.coordinator = text; };
  for (CLI::Option* option :
       {addCount(app, "--rank", options.rank, 0, kMaxRanks - 1, "This process's rank, when starting ranks by hand"),
        addCount(app, "--ranks", options.ranks, 2, kMaxRanks, "The number of ranks; by itself, starts them locally"),
        app.add_option_function<std::string>("--coordinator", setCoordinator, "Where rank 0 listens for the others")
            ->type_name("HOST:PORT"),
        addSeconds(app, "--timeout", options.timeout, 1, timeoutHelp)}) {
    option->group("Ranks");
  }
}

void addCollectiveOptions(CLI::App& app, BenchOptions& options) {
  const auto readOperation = [](std::string_view text) { return parseChoice<Operation>(text, kOperationNames); };
  for (CLI::Option* option :
       {addParsed(app, "--operation", options.operation, readOperation, listOfChoices(kOperationNames))
            ->type_name("NAME")
            ->default_str(std::string(nameOf(options.operation))),
        addParsed(app, "--methods", options.methods, parseMethods, "Run only these: " + listOfChoices(kMethodNames))
            ->type_name("LIST"),
        addCount(app, "--aggregators", options.aggregators, 1, static_cast<int>(base::kMaxAggregators),
                 "How many to start for local ranks, instead of using WEFT_AGGREGATORS")
            ->default_str(std::to_string(BenchOptions::kDefaultAggregators))}) {
    option->group("Collectives");
  }
}

void checkCollectiveOptions(const BenchOptions& options) {
  if (options.operation == Operation::Send) {
    if (options.methods.empty() && !options.aggregators) return;
    throw CLI::ValidationError("--methods and --aggregators need a collective, such as --operation all-reduce");
  }
  if (options.largestSize() > BenchOptions::kMaxCollectiveBytes) {
    throw CLI::ValidationError("--sizes",
                               "a collective takes at most " + formatSize(BenchOptions::kMaxCollectiveBytes));
  }
}

// The parser keeps the options alive, and copies them to `chosen` if the command line names this command.
template <class Options>
void addCommand(CLI::App& program, std::optional<Command>& chosen, const CommandHelp& help,
                void (*addOptions)(CLI::App&, Options&)) {
  CLI::App& app = *program.add_subcommand(help.name, help.summary);
  app.footer(help.examples);
  const auto options = std::make_shared<Options>();
  app.callback([options, &chosen] {
    if constexpr (std::is_same_v<Options, BenchOptions>) checkCollectiveOptions(*options);
    chosen = *options;
  });
  app.add_flag("--json", options->json, "Print JSON, for scripts");
  addOptions(app, *options);
}

void addBenchOptions(CLI::App& app, BenchOptions& options) {
  addCollectiveOptions(app, options);
  addSizes(app, options.sizes);
  addCount(app, "--in-flight", options.pass.inFlight, 1, nccl::kMaxRequests,
           "Operations in flight when measuring bandwidth")
      ->default_str(std::to_string(options.pass.inFlight));
  addSeconds(app, "--time", options.pass.time, 0.001, "How long to time each figure of each size, per repetition");
  addCount(app, "--repetitions", options.repetitions, 1, kMaxCount, "How many measurements each median is taken from")
      ->default_str(std::to_string(options.repetitions));
  addCount(app, "--device", options.device, 0, kMaxCount, "The plugin's device")
      ->default_str(std::to_string(options.device));
  CLI::Option* plugin = app.add_option("--plugin", options.plugins, "Also run this NCCL net plugin; may be repeated")
                            ->type_name("PATH")
                            ->allow_extra_args(false);
  app.add_flag("--without-weft", options.withoutWeft, "Run only the plugins named")->needs(plugin);
  app.add_flag("--host-memory", options.hostMemory, kHostMemoryHelp);
  app.add_flag("-v,--verbose", options.verbose, "Show the plugins' INFO lines as well as their warnings");
  addLaunchOptions(app, options.launch, "The longest wait for a rank or a message");
}

void readExpectedNics(std::string text, Expectations& expected) {
  std::ranges::replace(text, ' ', ',');
  const std::vector<std::string_view> names = base::split(text, ',');
  if (names.empty()) throw CLI::ValidationError("--expect-nics", "give a number, or names such as eth0,eth1");
  if (const auto count = parseUnsigned(names.front()); count && names.size() == 1) {
    expected.nicCount = *count;
  } else {
    expected.nicNames.assign(names.begin(), names.end());
  }
}

Result<double> parseGbit(const std::string& text) {
  char* end = nullptr;
  const double gbit = std::strtod(text.c_str(), &end);
  if (*end == '\0' && gbit > 0 && gbit <= kMaxCount) return gbit;
  return fail(Status::InvalidArgument, "'{}' is not a number of Gbit/s above 0, such as 350 or 0.5", text);
}

void addCheckOptions(CLI::App& app, CheckOptions& options) {
  addSeconds(app, "--time", options.time, 0.001, "How long to time each direction of each trial");
  addSeconds(app, "--patience", options.patience, 0.1, "How long a link may carry nothing before it counts as dead");
  addCount(app, "--slow-below", options.slowBelowPercent, 0, 100, "A NIC is slow below this share of the usual rate")
      ->type_name("PERCENT")
      ->default_str(std::to_string(options.slowBelowPercent));
  app.add_option_function<std::string>(
         "--expect-nics", [&options](const std::string& text) { readExpectedNics(text, options.expected); },
         "How many NICs each host must have, or their names")
      ->type_name("N|LIST");
  addParsed(app, "--min-gbit", options.expected.leastGbit, parseGbit, "A NIC is slow below this many Gbit/s")
      ->type_name("RATE");
  app.add_flag("--host-memory", options.hostMemory, kHostMemoryHelp);
  app.add_flag("-v,--verbose", options.verbose, "Show the plugin's log");
  addLaunchOptions(app, options.launch, "The longest wait for the ranks to turn up");
}

void addStatsOptions(CLI::App& app, StatsOptions& options) {
  CLI::Option* watch = app.add_flag("--watch", options.watch, "Show it again and again, until interrupted");
  CLI::Option* interval = addSeconds(app, "--interval", options.interval, 0.5, "The time over which rates are taken");
  app.add_flag("--prometheus", options.prometheus, "Print the counters in Prometheus's text format")
      ->excludes(watch, interval, app.get_option("--json"));
  addCount(app, "--pid", options.pid, 1, INT_MAX, "Show only this process");
}

void addAggregatorOptions(CLI::App& app, AggregatorOptions& options) {
  plugin::AggregatorOptions& service = options.service;
  const auto readAddress = [](std::string_view text) { return base::HostPort::parse(text, 0); };
  addParsed(app, "--listen", service.listen, readAddress, "Where ranks reach it; port 0 takes a free one")
      ->type_name("HOST:PORT")
      ->required();
  const auto readSize = [](std::string_view text) {
    return parseSize(text, plugin::kLeastAggregatorMemory, kMaxAggregatorMemory);
  };
  addParsed(app, "--memory", service.memoryBytes, readSize, "The most that the buffers of all jobs may take")
      ->type_name("SIZE")
      ->default_str(formatSize(service.memoryBytes));
  addCount(app, "--threads", service.threads, size_t{1}, plugin::kMaxAggregatorThreads,
           "Threads that reduce; by default it follows the CPUs");
  app.add_flag("-v,--verbose", options.verbose, "Also log the groups that come and go");
}

}  // namespace

Result<Command> parseCommandLine(int argc, const char* const* argv) {
  CLI::App program("Tools for Weft, an NCCL network plugin over libfabric.", "weft");
  program.set_version_flag("--version", base::format("weft {}", base::version()));
  program.footer(kProgramExamples);
  program.require_subcommand(0, 1);

  std::optional<Command> chosen;
  addCommand<DoctorOptions>(program, chosen, kDoctorHelp, [](CLI::App&, DoctorOptions&) {});
  addCommand(program, chosen, kBenchHelp, addBenchOptions);
  addCommand(program, chosen, kCheckHelp, addCheckOptions);
  addCommand(program, chosen, kStatsHelp, addStatsOptions);
  addCommand<SettingsOptions>(program, chosen, kSettingsHelp, [](CLI::App&, SettingsOptions&) {});
  addCommand(program, chosen, kAggregatorHelp, addAggregatorOptions);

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
