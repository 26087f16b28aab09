#include "functional/harness/options.h"

#include <fnmatch.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "functional/harness/plugin.h"

namespace weft::functional {
namespace {

constexpr const char* kUsage = R"(Options, then shell patterns that match any part of the names of the cases to run:
  --list          name the cases instead of running them
  --skip PATTERN  leave these cases out
  --plugin PATH   the library to test (.libs/libnccl-net-weft.so)
  --abi N         use only this version of NCCL's ABI
  --strict        fail when a promised time is exceeded at all; for an idle machine
  --rails N       contract: give each rank a host with N rails, not the network that it was started in
  --jobs N        scenarios: how many cases that mostly wait run side by side (12)
  --verbose       scenarios: show the plugin's log for cases that pass, too
)";

[[noreturn]] void refuse(std::string_view option) {
  std::fputs(text("Cannot use '", option, "'. ", kUsage).c_str(), stderr);
  std::exit(2);
}

bool matchesAny(const std::vector<std::string>& patterns, const std::string& name) {
  return std::any_of(patterns.begin(), patterns.end(), [&](const std::string& pattern) {
    return fnmatch(text("*", pattern, "*").c_str(), name.c_str(), 0) == 0;
  });
}

}  // namespace

bool Options::selects(const std::string& caseName) const {
  return (patterns.empty() || matchesAny(patterns, caseName)) && !matchesAny(exclusions, caseName);
}

void Options::checkEachPatternMatches(const std::vector<std::string>& caseNames) const {
  for (const std::string& pattern : patterns) {
    const auto matches = [&](const std::string& name) { return matchesAny({pattern}, name); };
    if (std::none_of(caseNames.begin(), caseNames.end(), matches)) fail(text("no case matches '", pattern, "'"));
  }
}

Options parseOptions(std::span<char*> arguments) {
  Options options;
  for (size_t i = 1; i < arguments.size(); ++i) {
    const std::string_view option = arguments[i];
    const auto value = [&] {
      if (++i == arguments.size()) refuse(option);
      return arguments[i];
    };
    const auto number = [&] {
      const int parsed = std::atoi(value());
      if (parsed <= 0) refuse(text(option, " ", arguments[i]));
      return parsed;
    };
    if (option == "--list") {
      options.list = true;
    } else if (option == "--skip") {
      options.exclusions.emplace_back(value());
    } else if (option == "--plugin") {
      setPluginPath(value());
    } else if (option == "--abi") {
      options.abi = number();
    } else if (option == "--strict") {
      holdToPromisesStrictly();
    } else if (option == "--rails") {
      options.rails = number();
    } else if (option == "--jobs") {
      options.jobs = number();
    } else if (option == "--verbose") {
      options.verbose = true;
    } else if (option.starts_with('-')) {
      refuse(option);
    } else {
      options.patterns.emplace_back(option);
    }
  }
  return options;
}

void setVariable(const char* name, const std::string& value) { CHECK_EQ(setenv(name, value.c_str(), 1), 0); }

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace weft::functional
