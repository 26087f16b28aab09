#include "cli/check/survey.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/environment.h"
#include "base/log.h"
#include "base/try.h"
#include "base/version.h"
#include "cli/console.h"
#include "cli/environment.h"
#include "cli/net/gpu.h"
#include "plugin/network_name.h"
#include "plugin/runtime.h"
#include "topo/interfaces.h"
#include "topo/rdma_sysfs.h"

namespace weft::cli {
namespace {

using Interfaces = std::vector<topo::NetInterface>;

bool hasIp(const fabric::Nic& nic) { return nic.ip.family != base::IpAddress::Family::None; }

std::string subnetOf(const fabric::Nic& nic) {
  if (!hasIp(nic)) return {};
  base::IpAddress network = nic.ip;
  for (size_t bit = nic.prefixBits; bit < network.bytes.size() * 8; ++bit) {
    network.bytes[bit / 8] &= static_cast<uint8_t>(~(0x80U >> bit % 8));
  }
  return base::format("{}/{}", network.text(), nic.prefixBits);
}

const topo::NetInterface* interfaceOf(const fabric::Nic& nic, const Interfaces& interfaces) {
  const auto found = std::ranges::find_if(interfaces, [&](const topo::NetInterface& interface) {
    return std::ranges::count(interface.addresses, nic.ip, &topo::InterfaceAddress::ip) > 0;
  });
  return found != interfaces.end() ? &*found : nullptr;
}

// The address that leads to the other host may have a label of its own.
std::string filterForInterface(const std::string& name, const Interfaces& interfaces) {
  std::string list = "=" + name;
  for (const topo::NetInterface& interface : interfaces) {
    for (const topo::InterfaceAddress& address : interface.addresses) {
      if (interface.name == name && !address.label.empty()) list += "," + address.label;
    }
  }
  return list;
}

// An adapter's name stands for all of its ports, and its address for the one that the job would use.
std::string filterForAdapter(const fabric::Nic& nic, std::span<const ofi::DeviceInfo> devices) {
  std::ptrdiff_t withAddress = 0;
  for (const ofi::DeviceInfo& device : devices)
    withAddress += std::ranges::count(device.nics, nic.ip, &fabric::Nic::ip);
  return hasIp(nic) && !nic.ip.isLinkLocal() && withAddress == 1 ? nic.ip.text() : "=" + nic.name;
}

void addNics(const ofi::Provider& provider, const Interfaces& interfaces, bool hasGpu, Reply& reply) {
  const bool overSockets = provider.traits().cpuCopies;
  std::set<std::string> seen;
  for (uint32_t device = 0; device < provider.devices().size(); ++device) {
    const std::vector<fabric::Nic>& nics = provider.devices()[device].nics;
    for (size_t place = 0; place < nics.size(); ++place) {
      const fabric::Nic& nic = nics[place];
      if (reply.nics.size() == Reply::kMaxNics || !seen.insert(nic.name).second) continue;
      const topo::NetInterface* interface = interfaceOf(nic, interfaces);
      reply.nics.push(NicInfo{
          .name = nic.name,
          .subnet = subnetOf(nic),
          .speedMbps = nic.speedMbps,
          .mtu = interface != nullptr ? interface->mtu : 0,
          .hasCarrier = interface == nullptr || interface->carrier,
          .tcpAddress = overSockets ? nic.ip.text() : "",
          .filter = overSockets ? filterForInterface(nic.name, interfaces) : filterForAdapter(nic, provider.devices()),
          .pciAddress = provider.locations()[device].nics[place],
          .device = device,
          .obstacleToGpu = hasGpu && overSockets ? provider.gpuObstacle() : ""});
    }
  }
}

void addUnusableNics(const Interfaces& interfaces, Reply& reply) {
  const auto add = [&](std::string name, std::string why) {
    if (reply.unusable.size() < Reply::kMaxNics) reply.unusable.push(UnusableNic{std::move(name), std::move(why)});
  };
  const auto isAutomatic = [](const topo::InterfaceAddress& it) {
    return it.ip.isLinkLocal() && it.ip.family == base::IpAddress::Family::V6;
  };
  const topo::RdmaSysfs sysfs;
  for (const std::string& nic : sysfs.nics()) {
    if (sysfs.firstActivePort(nic) == 0) add(nic, "none of its ports has a link");
  }
  for (const topo::NetInterface& interface : interfaces) {
    if (!interface.up) {
      add(interface.name, "it is down");
    } else if (!interface.carrier) {
      add(interface.name, "it has no carrier");
    } else if (!interface.isMember && std::ranges::all_of(interface.addresses, isAutomatic)) {
      add(interface.name, "it has no address");
    }
  }
}

void addFacts(const plugin::Runtime& runtime, const base::Environment& environment, Reply& reply) {
  using enum Fact::Weight;
  constexpr std::array kCollNetModes{"auto", "embedded", "off"};
  const bool hasCollNet = base::positiveNumber(environment, "NCCL_COLLNET_ENABLE").has_value();
  const std::string network = variable("NCCL_NET");
  const plugin::Plan& plan = runtime.plan();
  std::vector<std::string> aggregators;
  for (const base::HostPort& aggregator : runtime.settings().aggregators) aggregators.push_back(aggregator.text());
  reply.wireConfig = runtime.wireConfig();
  reply.usesAggregators = !aggregators.empty() && runtime.settings().collNet == base::CollNetMode::Auto;
  for (Fact fact : std::initializer_list<Fact>{
           {"Weft", std::string(base::version()), Fatal, true},
           {"libfabric", runtime.provider().libraryVersion(), Minor, true},
           {"the provider", runtime.provider().traits().wireFamily, Refused},
           {"the protocol (WEFT_PROTOCOL)", std::string(nameOf(plan.protocol)), Refused},
           {"the eager limit (OFI_NCCL_EAGER_MAX_SIZE)", std::to_string(plan.eagerBytes), Refused},
           {"what Weft tells NCCL's tuning", plan.ncclInputs, Refused},
           {"NCCL_PROTO", base::lowercase(variable("NCCL_PROTO")), Fatal},
           {"NCCL_ALGO", base::lowercase(variable("NCCL_ALGO")), Fatal},
           {"NCCL_NET", plugin::asksForAnotherNetwork(network) ? network : "Weft or unset", Fatal},
           {"NCCL_COLLNET_ENABLE", hasCollNet ? "1" : "0", Fatal},
           {"WEFT_COLLNET", kCollNetModes.at(static_cast<size_t>(runtime.settings().collNet)),
            hasCollNet ? Fatal : Minor},
           {"WEFT_AGGREGATORS", reply.usesAggregators ? base::join(aggregators, ",") : "", Minor},
       }) {
    reply.facts.push(std::move(fact));
  }
  // Each rank of NCCL cuts up a collective by its own values of these.
  for (const char* name : {"NCCL_BUFFSIZE", "NCCL_LL_BUFFSIZE", "NCCL_LL128_BUFFSIZE", "NCCL_P2P_NET_CHUNKSIZE",
                           "NCCL_MIN_NCHANNELS", "NCCL_MAX_NCHANNELS", "NCCL_MIN_CTAS", "NCCL_MAX_CTAS"}) {
    const std::optional<size_t> number = base::positiveNumber(environment, name);
    reply.facts.push(Fact{name, number ? std::to_string(*number) : "", Fatal});
  }
}

void addWarnings(Reply& reply) {
  constexpr size_t kLongest = 1024;  // as in NCCL's log
  for (const std::string& warning : keptWarnings()) {
    if (reply.warnings.size() < Reply::kMaxWarnings) reply.warnings.push(warning.substr(0, kLongest));
  }
}

}  // namespace

Result<Reply> surveyHost(const Task& task) {
  // With a GPU, as in a job, since a provider may offer other NICs then.
  const bool hasGpu = !task.hostMemory && Gpu::startNearest({}, 0);
  const base::Environment environment = base::currentEnvironment();
  for (const std::string& warning : base::misspeltSettings(environment)) base::warn("{}", warning);
  const auto runtime = WEFT_TRY(plugin::Runtime::discover(environment));
  const Interfaces interfaces = topo::readInterfaces().value_or(Interfaces());
  Reply reply;
  addNics(runtime->provider(), interfaces, hasGpu, reply);
  addUnusableNics(interfaces, reply);
  addFacts(*runtime, environment, reply);
  addWarnings(reply);
  return reply;
}

}  // namespace weft::cli
