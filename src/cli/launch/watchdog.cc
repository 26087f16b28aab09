#include "cli/launch/watchdog.h"

#include <unistd.h>

#include <cmath>
#include <csignal>
#include <cstdlib>
#include <string_view>

namespace weft::cli {
namespace {

unsigned limitSeconds = 0;

extern "C" void endStuckProcess(int /*signal*/) {
  constexpr std::string_view kMessage = "weft: error: a call has blocked for longer than --timeout; giving up\n";
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  _exit(EXIT_FAILURE);
}

}  // namespace

void startWatchdog(Seconds limit) {
  limitSeconds = static_cast<unsigned>(std::ceil(limit.count()));
  static_cast<void>(std::signal(SIGALRM, endStuckProcess));
  feedWatchdog();
}

void feedWatchdog() {
  if (limitSeconds != 0) alarm(limitSeconds);
}

}  // namespace weft::cli
