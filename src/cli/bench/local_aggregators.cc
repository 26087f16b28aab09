#include "cli/bench/local_aggregators.h"

#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>

#include "base/environment.h"
#include "base/try.h"
#include "cli/aggregator/aggregator.h"
#include "cli/environment.h"
#include "host/system.h"

namespace weft::cli {
namespace {

Result<std::string> awaitAddress(const Socket& output, Seconds timeout) {
  const Stopwatch waited;
  std::string line;
  for (char next = 0; await({output.get(), POLLIN, 0}, timeout - waited.elapsed()); line += next) {
    if (read(output.get(), &next, 1) != 1) return fail(Status::SystemError, "a local aggregator did not start");
    const size_t phrase = line.find(kListeningOn);
    if (next == '\n' && phrase != std::string::npos) return line.substr(phrase + kListeningOn.size());
  }
  return fail(Status::SystemError, "a local aggregator did not start within {} s (--timeout)", timeout.count());
}

// Without one, aggregators would keep to loopback even if the user has chosen other NICs.
void provideToken() {
  if (!variable("WEFT_TOKEN").empty() || !variable("WEFT_TOKEN_FILE").empty()) return;
  host::SystemEntropy entropy;
  base::setVariable("WEFT_TOKEN", base::format("{:016x}{:016x}", entropy.next(), entropy.next()));
}

}  // namespace

Result<void> LocalAggregators::start(int count, bool verbose, Seconds timeout) {
  preferLoopback();
  provideToken();
  for (int started = 0; started < count; ++started) WEFT_TRY(spawn(verbose));
  std::vector<std::string> addresses;
  for (const Child& child : children_) {
    std::string address = WEFT_TRY(awaitAddress(child.output, timeout));
    addresses.push_back(std::move(address));
  }
  base::setVariable("WEFT_AGGREGATORS", base::join(addresses, ","));
  return {};
}

Result<void> LocalAggregators::spawn(bool verbose) {
  SocketPair output = WEFT_TRY(makeSocketPair(SOCK_STREAM));
  ChildProcess process = WEFT_TRY(ChildProcess::start([&]() -> Result<void> {
    dup2(output.far.get(), STDOUT_FILENO);
    AggregatorOptions options;
    options.service.listen = {"127.0.0.1", 0};
    options.verbose = verbose;
    return run(options);
  }));
  children_.push_back({std::move(process), std::move(output.near)});
  return {};
}

}  // namespace weft::cli
