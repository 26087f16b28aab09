// The only file that compiles CLI11, which is slow to compile.
#include "cli/command_line.h"

#include <CLI/CLI.hpp>
#include <climits>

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
    return static_cast<Number>(
        WEFT_TRY(base::parseCount(text, static_cast<uint64_t>(lowest), static_cast<uint64_t>(highest))));
  };
  return addParsed(app, name, target, parse, help)->type_name("N");
}

CLI::Option* addSeconds(CLI::App& app, const std::string& name, Seconds& target, double lowest,
                        const std::string& help) {
  const auto parse = [=](std::string_view text) {
    return base::parseDuration(text, Seconds(lowest), Seconds(kDaySeconds));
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
    std::string letters = base::lowercase(base::unquote(word));
    std::erase_if(letters, [](char c) { return c == '-' || c == '_'; });
    return letters;
  };
  for (size_t index = 0; index < names.size(); ++index) {
    if (lettersOf(text) == lettersOf(names[index])) return static_cast<Enum>(index);
  }
  return fail(Status::InvalidArgument, "{} is not {}", base::inQuotes(text), listOfChoices(names));
}

Result<std::vector<Method>> parseMethods(std::string_view list) {
  std::vector<Method> methods;
  for (const auto text : base::splitList(list)) methods.push_back(WEFT_TRY(parseChoice<Method>(text, kMethodNames)));
  if (methods.empty()) return fail(Status::InvalidArgument, "the list is empty; name {}", listOfChoices(kMethodNames));
  return methods;
}

void addSizes(CLI::App& app, std::vector<size_t>& sizes) {
  const auto read = [](std::string_view list) { return base::parseSizes(list, BenchOptions::kMaxMessageBytes); };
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

void checkStatsOptions(const StatsOptions& options) {
  if (options.job || options.files.empty()) return;
  const std::string& word = options.files.front();
  if (base::parseDuration(word, Seconds(), Seconds(kDaySeconds)))
    throw CLI::ValidationError(
        base::format("{} is not expected. Did you mean --interval {}?", base::inQuotes(word), word));
  throw CLI::ValidationError(base::format("{} is not expected: reading a file requires --job", base::inQuotes(word)));
}

// The parser keeps the options alive, and copies them to `chosen` if the command line names this command.
template <class Options>
void addCommand(CLI::App& program, std::optional<Command>& chosen, const CommandHelp& help,
                void (*addOptions)(CLI::App&, Options&)) {
  CLI::App& app = *program.add_subcommand(help.name, help.summary);
  app.footer(help.examples);
  const auto options = std::make_shared<Options>();
  app.callback([&, options] {
    if constexpr (std::is_same_v<Options, BenchOptions>) {
      checkCollectiveOptions(*options);
      if (options->operation != Operation::Send && app.count("--values") == 0)
        options->pass.values = pack::Values::Fp32;
    }
    if constexpr (std::is_same_v<Options, StatsOptions>) checkStatsOptions(*options);
    chosen = *options;
  });
  app.add_flag("--json", options->json, "Print JSON, for scripts");
  addOptions(app, *options);
}

void addBenchOptions(CLI::App& app, BenchOptions& options) {
  addCollectiveOptions(app, options);
  addSizes(app, options.sizes);
  const auto readValues = [](std::string_view text) { return parseChoice<pack::Values>(text, pack::kValuesNames); };
  addParsed(app, "--values", options.pass.values, readValues,
            "What to send: " + listOfChoices(pack::kValuesNames) + ". Floats are normally distributed")
      ->type_name("NAME")
      ->default_str("bf16, or fp32 in collectives");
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

void readExpectedNics(std::string_view text, Expectations& expected) {
  constexpr size_t kMostNames = 1024;
  std::vector<std::string> names;
  for (const std::string_view entry : base::splitList(text)) {
    const Result<std::vector<std::string>> more = base::expandRanges(entry, kMostNames);
    if (!more) throw CLI::ValidationError("--expect-nics", more.error().message);
    names.insert(names.end(), more->begin(), more->end());
  }
  if (names.empty()) throw CLI::ValidationError("--expect-nics", "give a number, or names such as eth0,eth1");
  if (const auto count = parseUnsigned(names.front()); count && names.size() == 1) {
    expected.nicCount = *count;
  } else {
    expected.nicNames.assign(names.begin(), names.end());
  }
}

void addCheckOptions(CLI::App& app, CheckOptions& options) {
  addSeconds(app, "--time", options.time, 0.001, "How long to time each direction of each trial");
  addSeconds(app, "--patience", options.patience, 0.1, "How long a link may carry nothing before it counts as dead");
  const auto readPercent = [](std::string_view text) -> Result<int> {
    return static_cast<int>(WEFT_TRY(base::parsePercent(text)));
  };
  addParsed(app, "--slow-below", options.slowBelowPercent, readPercent,
            "A NIC is slow below this share of the usual rate")
      ->type_name("PERCENT")
      ->default_str(std::to_string(options.slowBelowPercent));
  app.add_option_function<std::string>(
         "--expect-nics", [&options](const std::string& text) { readExpectedNics(text, options.expected); },
         "How many NICs each host must have, or their names")
      ->type_name("N|LIST");
  addParsed(app, "--min-gbit", options.expected.leastGbit, base::parseGbit, "A NIC is slow below this many Gbit/s")
      ->type_name("RATE");
  app.add_flag("--host-memory", options.hostMemory, kHostMemoryHelp);
  app.add_flag("-v,--verbose", options.verbose, "Show the plugin's log");
  addLaunchOptions(app, options.launch, "The longest wait for the ranks to turn up");
}

// A port alone means loopback.
Result<base::HostPort> parseMetricsAddress(std::string_view typed) {
  base::HostPort address{"", StatsOptions::kDefaultPort};
  if (!base::trim(typed).empty()) address = WEFT_TRY(base::HostPort::parseListener(typed, address.port));
  if (address.host.empty()) address.host = "127.0.0.1";
  return address;
}

void addStatsOptions(CLI::App& app, StatsOptions& options) {
  CLI::Option* json = app.get_option("--json");
  CLI::Option* watch = app.add_flag("--watch", options.watch, "Show it again and again, until interrupted");
  CLI::Option* interval = addSeconds(app, "--interval", options.interval, 0.5, "The time over which rates are taken")
                              ->default_str("1, or 3 with --job");
  CLI::Option* prometheus =
      app.add_flag("--prometheus", options.prometheus, "Print the counters in Prometheus's text format")
          ->excludes(watch, interval, json);
  CLI::Option* pid = addCount(app, "--pid", options.pid, 1, INT_MAX, "Show only this process");
  CLI::Option* job = app.add_flag("--job", options.job, "Find the rank, link or aggregator that hangs or slows a job")
                         ->excludes(watch, prometheus, pid);
  addParsed(app, "--listen", options.listen, parseMetricsAddress,
            base::format("Serve Prometheus over HTTP, by default at 127.0.0.1:{}", StatsOptions::kDefaultPort))
      ->expected(0, 1)
      ->type_name("[[HOST:]PORT]")
      ->excludes(watch, interval, json, pid, job);
  app.add_option("files", options.files, "For --job: what `weft stats --json` printed on each host")->type_name("FILE");
  addSeconds(app, "--hung-after", options.hungAfter, 0.5, "For --job: the shortest wait that counts as a hang")
      ->needs(job);
  addLaunchOptions(app, options.launch, "The longest wait for the other hosts");
  for (const char* name : {"--rank", "--ranks", "--coordinator", "--timeout"}) app.get_option(name)->needs(job);
}

void addAggregatorOptions(CLI::App& app, AggregatorOptions& options) {
  plugin::AggregatorOptions& service = options.service;
  const auto readAddress = [](std::string_view text) {
    return base::HostPort::parseListener(text, base::kAggregatorPort);
  };
  const auto readList = [](std::string_view text) -> Result<std::vector<base::HostPort>> {
    auto all = base::HostPort::parseList(text, base::kAggregatorPort, base::kMaxAggregators);
    if (all && all->empty()) return failure(Status::InvalidArgument, "it names no host");
    return all;
  };
  CLI::Option* listen = addParsed(app, "--listen", service.listen, readAddress,
                                  "Where ranks reach it; the port is 7500 unless given, and 0 takes a free one")
                            ->type_name("HOST:PORT")
                            ->required();
  addParsed(app, "--probe", options.probed, readList, "Serve nothing, but ask these whether they would admit a rank")
      ->type_name("HOST:PORT,...")
      ->excludes(listen)
      ->each([listen](const std::string&) { listen->required(false); });
  const auto readSize = [](std::string_view text) {
    return base::parseSize(text, plugin::kLeastAggregatorMemory, kMaxAggregatorMemory);
  };
  addParsed(app, "--memory", service.memoryBytes, readSize, "The most that the buffers of all jobs may take")
      ->type_name("SIZE")
      ->default_str(formatSize(service.memoryBytes));
  addCount(app, "--threads", service.threads, size_t{1}, plugin::kMaxAggregatorThreads,
           "Threads that reduce; by default it follows the CPUs");
  app.add_flag("-v,--verbose", options.verbose, "Also log the groups that come and go");
}

// Makes one word of a list that the shell has split at its spaces. No command with a list takes other bare words.
std::vector<std::string> joinLists(const std::vector<std::string>& words) {
  constexpr std::array<std::string_view, 4> kListFlags{"--sizes", "--methods", "--expect-nics", "--probe"};
  std::vector<std::string> joined;
  bool isInList = false;
  bool hasValue = false;
  for (const std::string& word : words) {
    if (word.starts_with('-')) {
      const size_t equals = word.find('=');
      isInList = std::ranges::count(kListFlags, std::string_view(word).substr(0, equals)) > 0;
      hasValue = equals != std::string::npos;
    } else if (isInList && std::exchange(hasValue, true)) {
      joined.back() += " " + word;
      continue;
    }
    joined.push_back(word);
  }
  return joined;
}

// CLI11 takes any number after a flag's "=" as "on". As a word of its own, the value is used or refused.
std::vector<std::string> detachValuesOfFlags(CLI::App& program, const std::vector<std::string>& words) {
  const auto named = program.get_subcommands([&](CLI::App* it) { return !words.empty() && it->check_name(words[0]); });
  std::vector<std::string> detached;
  for (const std::string& word : words) {
    const std::string name = word.substr(0, word.find('='));
    const std::string value = word.substr(std::min(name.size() + 1, word.size()));
    const CLI::Option* option = named.empty() ? nullptr : named.front()->get_option_no_throw(name);
    const bool isFlag = option != nullptr && option->get_items_expected_max() == 0;
    // Jobs may be numbered 0 or 1.
    if (isFlag && !value.empty() && (name == "--job" || !base::parseSwitch(value))) {
      detached.insert(detached.end(), {name, value});
    } else {
      detached.push_back(word);
    }
  }
  return detached;
}

// The arguments in the reverse order that CLI11 takes, with "help [COMMAND]" and "version" turned into their flags.
std::vector<std::string> argumentsOf(CLI::App& program, int argc, const char* const* argv) {
  std::vector<std::string> words(argv + std::min(argc, 1), argv + argc);
  if (!words.empty() && words.front() == "version") words.front() = "--version";
  if (!words.empty() && words.front() == "help") {
    words.erase(words.begin());
    if (!words.empty() && (words.front() == "help" || words.front() == "version")) words.clear();
    words.emplace_back("--help");
  }
  words = joinLists(detachValuesOfFlags(program, words));
  return {words.rbegin(), words.rend()};
}

Result<void> checkCommand(CLI::App& program, const std::string& typed) {
  std::vector<std::string> names;
  for (const CLI::App* command : program.get_subcommands({})) names.push_back(command->get_name());
  names.insert(names.end(), {"help", "version"});
  if (typed.starts_with('-') || std::ranges::count(names, typed) > 0) return {};
  const std::string_view nearest = base::nearestWord(typed, names);
  return fail(Status::InvalidUsage, "{} is not a command. {}", base::inQuotes(typed),
              nearest.empty() ? base::format("The commands are {} (see --help)", base::join(names))
                              : base::format("Did you mean 'weft {}'?", nearest));
}

// After a failed parse. Empty unless some argument is a slip for a flag.
std::string misspeltFlag(const CLI::App& program) {
  const std::vector<CLI::App*> commands = program.get_subcommands();
  const CLI::App& app = commands.empty() ? program : *commands.front();
  std::vector<std::string> flags;
  for (const CLI::Option* option : app.get_options()) flags.push_back(option->get_name());
  for (const std::string& argument : app.remaining()) {
    const std::string_view nearest = base::nearestWord(argument.substr(0, argument.find('=')), flags);
    if (!nearest.empty())
      return base::format("{} is not expected. Did you mean {}?", base::inQuotes(argument), nearest);
  }
  return "";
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

  std::vector<std::string> arguments = argumentsOf(program, argc, argv);
  if (!arguments.empty()) WEFT_TRY(checkCommand(program, arguments.back()));
  try {
    program.parse(arguments);
  } catch (const CLI::CallForHelp&) {
    return Command(ShowText{std::string(base::trim(program.help()))});
  } catch (const CLI::CallForVersion& version) {
    return Command(ShowText{version.what()});
  } catch (const CLI::ParseError& error) {
    if (std::string slip = misspeltFlag(program); !slip.empty()) return failure(Status::InvalidUsage, std::move(slip));
    return fail(Status::InvalidUsage, "{} (see --help)", error.what());
  }
  if (!chosen) return fail(Status::InvalidUsage, "a command is needed\n\n{}", base::trim(program.help()));
  return *std::move(chosen);
}

}  // namespace weft::cli
