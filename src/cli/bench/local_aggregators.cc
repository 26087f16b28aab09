#include "cli/bench/local_aggregators.h"

#include <unistd.h>

#include "base/environment.h"
#include "base/try.h"
#include "cli/aggregator/aggregator.h"
#include "cli/environment.h"
#include "host/system.h"

namespace weft::cli {
namespace {

Result<std::string> awaitAddress(const ChildProcess& aggregator, Seconds timeout) {
  const Stopwatch waited;
  const std::string line = readLine(aggregator.socket.descriptor(), timeout);
  const size_t phrase = line.find(kListeningOn);
  if (phrase != std::string::npos) return line.substr(phrase + kListeningOn.size());
  if (waited.elapsed() < timeout) return fail(Status::SystemError, "a local aggregator did not start");
  return fail(Status::SystemError, "a local aggregator did not start within {} s (--timeout)", timeout.count());
}

// Without a token, aggregators would keep to loopback even if the user has chosen other NICs.
void provideToken() {
  if (!variable("WEFT_TOKEN").empty() || !variable("WEFT_TOKEN_FILE").empty()) return;
  host::SystemEntropy entropy;
  base::setVariable("WEFT_TOKEN", base::format("{:016x}{:016x}", entropy.next(), entropy.next()));
}

}  // namespace

Result<std::vector<std::unique_ptr<ChildProcess>>> startLocalAggregators(int count, bool verbose, Seconds timeout) {
  preferLoopback();
  provideToken();
  const auto aggregatorMain = [&](MessageSocket& parent) {
    dup2(parent.descriptor(), STDOUT_FILENO);
    AggregatorOptions options;
    options.service.listen = {"127.0.0.1", 0};
    options.verbose = verbose;
    return run(options);
  };
  std::vector<std::unique_ptr<ChildProcess>> children(static_cast<size_t>(count));
  for (auto& child : children) child = WEFT_TRY(ChildProcess::start(aggregatorMain));
  std::vector<std::string> addresses(children.size());
  for (size_t i = 0; i < children.size(); ++i) addresses[i] = WEFT_TRY(awaitAddress(*children[i], timeout));
  base::setVariable("WEFT_AGGREGATORS", base::join(addresses, ","));
  return children;
}

}  // namespace weft::cli
