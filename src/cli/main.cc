#include <csignal>
#include <cstdlib>

#include "cli/command_line.h"
#include "cli/console.h"

namespace weft::cli {
namespace {

constexpr int kExitUsage = 2;

Result<void> run(const ShowText& request) { return printLine(request.text); }

int exitStatusOf(const Error& error) {
  printError(error.message);
  return EXIT_FAILURE;
}
int exitStatusOf(const Result<void>& result) { return result ? EXIT_SUCCESS : exitStatusOf(result.error()); }
int exitStatusOf(const Result<Outcome>& result) {
  return result ? static_cast<int>(*result) : exitStatusOf(result.error());
}

int runProgram(int argc, const char* const* argv) {
  const Result<Command> command = parseCommandLine(argc, argv);
  if (!command) {
    printError(command.error().message);
    return kExitUsage;
  }
  return std::visit([](const auto& options) { return exitStatusOf(run(options)); }, *command);
}

}  // namespace
}  // namespace weft::cli

int main(int argc, char** argv) {
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));  // a closed pipe or socket is reported like any other error
  return weft::cli::runProgram(argc, argv);
}
