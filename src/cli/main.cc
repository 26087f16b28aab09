#include <csignal>
#include <cstdlib>

#include "cli/command_line.h"
#include "cli/console.h"

namespace weft::cli {
namespace {

constexpr int kExitUsage = 2;

Result<void> run(const ShowText& request) { return printLine(request.text); }

int runProgram(int argc, const char* const* argv) {
  const Result<Command> command = parseCommandLine(argc, argv);
  if (!command) {
    printError(command.error().message);
    return kExitUsage;
  }
  const Result<void> result = std::visit([](const auto& options) { return run(options); }, *command);
  if (result) return EXIT_SUCCESS;
  printError(result.error().message);
  return result.error().message.starts_with(kDegraded) ? kExitDegraded : EXIT_FAILURE;
}

}  // namespace
}  // namespace weft::cli

int main(int argc, char** argv) {
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));  // a closed pipe or socket is reported like any other error
  return weft::cli::runProgram(argc, argv);
}
