#include "cli/doctor/needs.h"

#include <net/if.h>
#include <sys/socket.h>

#include <algorithm>
#include <map>

#include "base/socket_address.h"
#include "base/text.h"
#include "cli/numbers.h"
#include "host/descriptor.h"
#include "plugin/aggregator_probe.h"
#include "plugin/token_file.h"

namespace weft::cli {
namespace {

// A rank takes two for each NIC, and two for each peer and worker thread.
constexpr size_t kEnoughTcpPorts = 64;
// On other providers, a rank takes one for each device.
constexpr size_t kEnoughBootstrapPorts = 16;

bool isFreePort(const base::SocketAddress& address) {
  const host::Descriptor probe =
      host::Descriptor::open([&] { return socket(address.family(), SOCK_STREAM | SOCK_CLOEXEC, 0); });
  return probe && bind(probe.get(), address.raw(), address.size()) == 0;
}

using AggregatorState = plugin::AggregatorHealth::State;

std::string fixFor(AggregatorState state, bool hasToken) {
  if (state == AggregatorState::WrongToken) {
    return hasToken ? "give both sides the same WEFT_TOKEN or WEFT_TOKEN_FILE"
                    : "no token is set here; set WEFT_TOKEN or WEFT_TOKEN_FILE to the aggregator's";
  }
  if (state == AggregatorState::Unusable)
    return "run this release of `weft aggregator` there, with the job's WEFT_PROTOCOL, FI_PROVIDER and "
           "OFI_NCCL_EAGER_MAX_SIZE, or correct WEFT_AGGREGATORS";
  return "start `weft aggregator` there and open its port, or correct WEFT_AGGREGATORS";
}

}  // namespace

void tryCollNet(const base::Environment& environment, const base::Settings& settings, std::string_view wireConfig,
                DoctorReport& report) {
  if (!settings.aggregators.empty() && base::lookUp(environment, "NCCL_COLLNET_ENABLE") != "1") {
    report.warn("WEFT_AGGREGATORS has no effect, since NCCL's CollNet is off", "export NCCL_COLLNET_ENABLE=1");
  }
  const Result<coll::Tokens> tokens = plugin::readTokens(settings);
  if (!tokens)
    report.warn(tokens.error().message, "name a file with the token that the job's user may read, or set WEFT_TOKEN");
  if (!tokens || settings.aggregators.empty() || settings.collNet != base::CollNetMode::Auto) return;

  // Those with the same problem share a warning.
  std::map<std::pair<AggregatorState, std::string>, std::vector<std::string>> failed;
  for (const auto& [name, state, detail] : plugin::probeAggregators(settings, wireConfig)) {
    const bool serves = state == AggregatorState::Serving;
    const std::string problem = base::format("{}{}{}", nameOf(state), detail.empty() ? "" : ": ", detail);
    report.aggregators.push_back({name, {serves, serves ? "" : problem}});
    if (!serves) failed[{state, problem}].push_back(name);
  }
  for (const auto& [cause, names] : failed) {
    report.warn(base::format("the job cannot use the aggregator{} {} ({})", names.size() > 1 ? "s" : "",
                             base::join(names), cause.second),
                fixFor(cause.first, !tokens->empty()));
  }
}

void tryPorts(host::PortRange range, const fabric::Nic& nic, DoctorReport& report) {
  if (range.high == 0) return;
  DoctorReport::Ports ports{range.low, range.high};
  const unsigned scope = if_nametoindex(nic.name.c_str());
  for (unsigned port = std::max<unsigned>(range.low, 1); port <= range.high; ++port) {
    if (isFreePort({nic.ip, static_cast<uint16_t>(port), scope})) ++ports.free;
  }
  report.ports = ports;
  if (ports.free >= (report.overSockets ? kEnoughTcpPorts : kEnoughBootstrapPorts)) return;
  report.warn(
      base::format("the range {} to {} has {}, and the ranks of this host need {}", ports.low, ports.high,
                   counted(ports.free, "free port"),
                   report.overSockets ? "two for each NIC, peer and worker thread" : "one for each device"),
      "widen FI_TCP_PORT_LOW_RANGE to FI_TCP_PORT_HIGH_RANGE, here and in the firewall; 2000 ports suit most jobs");
}

}  // namespace weft::cli
