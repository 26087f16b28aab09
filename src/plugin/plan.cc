#include "plugin/plan.h"

#include <algorithm>
#include <limits>
#include <string>

#include "base/text.h"
#include "host/resolver.h"
#include "link/setup.h"
#include "pack/pack.h"
#include "plugin/nccl_proto.h"
#include "stripe/packed_stripe.h"

namespace weft::plugin {
namespace {

using base::Protocol;

static_assert(base::kMaxWorkersSetting <= link::kMaxWorkers);

base::IpAddress::Family socketFamily(const base::Environment& environment) {
  const std::string family = base::lowercase(base::lookUp(environment, "NCCL_SOCKET_FAMILY"));
  if (family == "af_inet") return base::IpAddress::Family::V4;
  if (family == "af_inet6") return base::IpAddress::Family::V6;
  return base::IpAddress::Family::None;
}

// NCCL reports a value that it cannot use.
base::IpAddress commIdHost(const base::Environment& environment) {
  const Result<base::HostPort> name = base::HostPort::parseListener(base::lookUp(environment, "NCCL_COMM_ID"));
  if (!name || name->host.empty()) return {};
  const auto addresses = host::resolve(name->host);
  return addresses && !addresses->empty() ? addresses->front() : base::IpAddress{};
}

ofi::BulkCaps bulkCapsOf(std::optional<Protocol> protocol) {
  if (!protocol) return ofi::BulkCaps::WritesOrTags;
  return *protocol == Protocol::Rdma ? ofi::BulkCaps::Writes : ofi::BulkCaps::Tags;
}

// Enough for NCCL's LL messages wherever the provider allows, which spares them a round trip.
size_t eagerBytes(std::optional<size_t> asked, const fabric::Traits& traits) {
  const size_t room = std::max(traits.maxSendBytes, link::kMaxHeaderBytes) - link::kMaxHeaderBytes;
  return std::min({link::kMaxEagerBytes, room, asked.value_or(SIZE_MAX)});
}

std::optional<size_t> workerCount(std::optional<size_t> asked, Protocol protocol, const fabric::Traits& traits) {
  if (!traits.cpuCopies || !traits.cheapEndpoints || traits.providerPicksKeys) return 0;
  if (protocol == Protocol::SendRecv) return std::min<size_t>(asked.value_or(0), 1);
  return asked;
}

base::Packing packingFor(base::Packing asked, Protocol protocol, const fabric::Traits& traits) {
  const bool isWanted = asked == base::Packing::Always || pack::isFastHere();
  return isWanted && protocol == Protocol::Rdma && stripe::canPack(traits) ? asked : base::Packing::Off;
}

// The bootstrap listener uses libfabric's TCP port range, so that a firewall opened for that lets it through too.
host::PortRange bootstrapPorts(const base::Environment& environment) {
  const auto port = [&](std::string_view name) {
    const size_t number = base::positiveNumber(environment, name).value_or(0);
    return static_cast<uint16_t>(std::min<size_t>(number, std::numeric_limits<uint16_t>::max()));
  };
  const host::PortRange range{.low = port("FI_TCP_PORT_LOW_RANGE"), .high = port("FI_TCP_PORT_HIGH_RANGE")};
  return range.low <= range.high ? range : host::PortRange{};
}

// What Weft feeds into NCCL's choice of algorithm. Peers compare this text, since ranks that choose differently hang.
std::string describeNcclInputs(const Plan& plan, const fabric::Traits& traits, std::string_view ncclProto) {
  // Hosts whose NICs differ can still work together, if the user rules out what only some of them can deliver.
  const LowLatencyProtocols safe = safeOn(traits);
  const LowLatencyProtocols wanted = enabledBy(ncclProto);
  std::string choices =
      base::format("LL {}, LL128 {}", safe.ll && wanted.ll ? "on" : "off", safe.ll128 && wanted.ll128 ? "on" : "off");
  if (traits.cpuCopies) choices = plan.tuner.advisesSchedule ? "Weft's tuning" : "no tuning by Weft";
  if (plan.tuner.advisesSchedule && plan.tuner.mostChannels == 0) choices += " except for channels";
  return base::format("{} and a latency of {:g} us", choices, plan.latencyMicroseconds);
}

}  // namespace

ofi::Hints providerHints(const base::Environment& environment, const base::Settings& settings) {
  ofi::Hints hints;
  hints.provider = base::lookUp(environment, "FI_PROVIDER");
  hints.nics.nics = settings.nics;
  hints.nics.socketIfname = base::lookUp(environment, "NCCL_SOCKET_IFNAME");
  hints.nics.family = socketFamily(environment);
  hints.nics.excluded = settings.compat.excludeTcpIf;
  hints.nics.ipv4Only = !settings.compat.useIpv6Tcp.value_or(true);
  hints.nics.tcpIface = base::lookUp(environment, "FI_TCP_IFACE");
  if (hints.nics.socketIfname.empty()) hints.nics.commId = commIdHost(environment);
  hints.ib = ofi::IbSettings::read(environment);
  hints.nicsPerDevice = std::min(hints.nicsPerDevice, settings.compat.forceNumRails.value_or(SIZE_MAX));
  hints.bulkCaps = bulkCapsOf(settings.protocol);
  return hints;
}

Plan makePlan(const base::Environment& environment, const base::Settings& settings, const fabric::Traits& traits,
              const PlanInputs& inputs) {
  const Protocol protocol = settings.protocol.value_or(traits.hasWrites ? Protocol::Rdma : Protocol::SendRecv);
  // With these settings each NIC may be a device of its own, and NCCL uses no more devices than it has channels.
  const bool splitsDevices =
      protocol == Protocol::SendRecv || settings.compat.forceNumRails || settings.compat.nicDupConns > 1U;
  Plan plan{
      .protocol = protocol,
      .eagerBytes = eagerBytes(settings.compat.eagerMaxSize, traits),
      .lowLatencyBuffers = lowLatencyBuffers(environment, inputs.gpuVendor),
      .workers = workerCount(settings.workers, protocol, traits),
      .packing = packingFor(settings.packing, protocol, traits),
      .peerTimeout = settings.peerTimeout,
      .bootstrapPorts = bootstrapPorts(environment),
      .sharesRegistrations = !settings.compat.mrCacheDisable,
      .deviceCopies = settings.compat.nicDupConns.value_or(1),
      .latencyMicroseconds = settings.compat.netLatency.value_or(0),
      .tuner = planTuner(environment, traits, splitsDevices, inputs.hasDefaultTuner),
      .ncclInputs = {},
  };
  if (inputs.carriesNccl) plan.ncclInputs = describeNcclInputs(plan, traits, base::lookUp(environment, "NCCL_PROTO"));
  return plan;
}

// Workers spin, so a whole CPU on a distant node serves one better than a share of a CPU on the NICs' node.
std::vector<unsigned> workerCpus(std::vector<unsigned> allowedOnNode, size_t workers, size_t ranksOnNode) {
  if (allowedOnNode.size() < workers * ranksOnNode) allowedOnNode.clear();
  return allowedOnNode;
}

}  // namespace weft::plugin
