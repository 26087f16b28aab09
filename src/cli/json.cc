#include "cli/json.h"

#include "cli/bench/report.h"
#include "cli/check/report.h"
#include "cli/doctor/report.h"
#include "cli/json_support.h"
#include "cli/settings/settings.h"
#include "cli/transport_name.h"
#include "plugin/aggregator.h"
#include "plugin/aggregator_probe.h"

namespace weft::cli {
namespace {

Json describe(const BenchReport::Plugin& plugin) {
  const DeviceInfo& device = plugin.device;
  return {{"name", plugin.info.name},
          {"path", plugin.info.path},
          {"abi", plugin.info.abiVersion},
          {"device", {{"index", device.index}, {"name", device.name}, {"speed_gbit_s", device.speedMbps / 1000.0}}}};
}

Json describe(const BenchRow& row, const BenchReport::Candidate& candidate) {
  Json result = {{"bytes", row.bytes}, {"plugin", candidate.plugin}};
  if (candidate.method) result["method"] = nameOf(*candidate.method);
  result.update({{"latency_us", row.latencyUs.median},
                 {"bandwidth_gbit_s", row.bandwidthGbit.median},
                 {"latency_ratio", row.latencyUs.ratio},
                 {"bandwidth_ratio", row.bandwidthGbit.ratio},
                 {"latency_us_samples", row.latencyUs.samples},
                 {"bandwidth_gbit_s_samples", row.bandwidthGbit.samples}});
  return result;
}

Json describePacked(const stats::Traffic& traffic) {
  if (traffic.packed.bytes == 0) return {};
  return {{"sent_bytes", traffic.sent.bytes},
          {"packed_bytes", traffic.packed.bytes},
          {"wire_bytes", traffic.packed.wireBytes}};
}

Json describe(const MemoryUse& memory) {
  return {{"kind", memory.onGpu() ? "gpu" : "host"},
          {"gpu", orNull(memory.gpu)},
          {"dmabuf", memory.dmaBuf},
          {"reason", orNull(memory.reason)}};
}

Json describe(const CheckReport::Nic& nic) {
  return {{"name", orNull(nic.name)},
          {"status", nic.status},
          {"bandwidth_gbit_s", orNull(nic.gbit)},
          {"loss_percent", orNull(nic.lossPercent)},
          {"memory", nic.memory ? describe(*nic.memory) : Json()}};
}

Json describe(const SettingState& state) {
  const base::SettingSpec& spec = state.spec;
  return {{"name", spec.name},
          {"value", state.value},
          {"source", state.variable.empty() ? "default"
                     : state.file.empty()   ? "environment"
                                            : "file"},
          {"file", orNull(state.file)},
          {"variable", orNull(state.variable)},
          {"valid", state.valid},
          {"default", spec.defaultValue},
          {"type", spec.type},
          {"valid_values", spec.validValues},
          {"alias", orNull(spec.alias)},
          {"secret", spec.secret},
          {"help", spec.help}};
}

Json describe(const Capability& capability) {
  return {{"works", capability.works}, {"reason", orNull(capability.reason)}};
}

Json describe(const Problem& problem) {
  return {{"severity", problem.fatal ? "error" : "warning"}, {"message", problem.message}, {"fix", problem.fix}};
}

Json describe(const ofi::ProviderReport::Entry& entry) {
  return {{"name", entry.provider}, {"chosen", entry.chosen}, {"reason", entry.reason}};
}

Json describe(const topo::Branch& branch) {
  return {{"place", branch.place},
          {"numa_node", branch.numaNode == topo::kNoNumaNode ? Json() : Json(branch.numaNode)},
          {"gpus", branch.gpus},
          {"devices", branch.devices}};
}

Json describe(const DoctorReport::Device& device) {
  Json nics = Json::array();
  for (const DoctorReport::Nic& nic : device.nics) {
    nics.push_back({{"name", nic.name},
                    {"address", orNull(nic.address)},
                    {"pci", orNull(nic.pciAddress)},
                    {"speed_gbit_s", nic.speedMbps / 1000.0}});
  }
  Json standbys = Json::array();
  for (const DoctorReport::Nic& nic : device.standbys) {
    standbys.push_back({{"name", nic.name},
                        {"address", orNull(nic.address)},
                        {"speed_gbit_s", nic.speedMbps / 1000.0},
                        {"remark", orNull(nic.remark)}});
  }
  return {{"name", device.name},
          {"speed_gbit_s", device.speedMbps / 1000.0},
          {"gpudirect", describe(device.gpuDirect)},
          {"dmabuf", describe(device.dmaBuf)},
          {"nics", nics},
          {"standbys", standbys}};
}

Json describeUnused(const std::vector<DoctorReport::Nic>& nics) {
  Json list = Json::array();
  for (const DoctorReport::Nic& nic : nics) {
    list.push_back({{"name", nic.name},
                    {"address", orNull(nic.address)},
                    {"pci", orNull(nic.pciAddress)},
                    {"speed_gbit_s", nic.speedMbps == 0 ? Json() : Json(nic.speedMbps / 1000.0)},
                    {"reason", nic.remark}});
  }
  return list;
}

Json describe(const DoctorReport::Aggregator& aggregator) {
  return {{"address", aggregator.address},
          {"works", aggregator.serves.works},
          {"reason", orNull(aggregator.serves.reason)}};
}

Json describe(const DoctorReport::Ports& ports) {
  return {{"low", ports.low}, {"high", ports.high}, {"free", ports.free}};
}

template <class Item>
Json describeEach(const std::vector<Item>& items) {
  Json list = Json::array();
  for (const Item& item : items) list.push_back(describe(item));
  return list;
}

}  // namespace

std::string toJson(const BenchReport& report) {
  const BenchOptions& options = report.options;
  Json results = Json::array();
  for (const BenchRow& row : report.rows) results.push_back(describe(row, report.candidates[row.candidate]));
  const bool inPairs = options.operation == Operation::Send;
  return dump({{"operation", nameOf(options.operation)},
               {"ranks", report.hosts.size()},
               {inPairs ? "pairs" : "aggregators", inPairs ? report.hosts.size() / 2 : report.aggregators},
               {"hosts", report.hosts},
               {"values", nameOf(options.pass.values)},
               {"in_flight", options.pass.inFlight},
               {"time_s", options.pass.time.count()},
               {"repetitions", options.repetitions},
               {"memory", describe(report.memory)},
               {"plugins", describeEach(report.plugins)},
               {"packing", describePacked(report.traffic)},
               {"results", results}});
}

std::string toJson(const CheckReport& report) {
  Json hosts = Json::array();
  for (const CheckReport::Host& host : report.hosts) {
    hosts.push_back({{"rank", hosts.size()},
                     {"host", orNull(host.name)},
                     {"error", orNull(host.error)},
                     {"nics", describeEach(host.nics)}});
  }
  Json faults = Json::array();
  for (const CheckReport::Fault& fault : report.faults) {
    faults.push_back({{"kind", fault.kind},
                      {"rank", fault.rank},
                      {"host", orNull(report.hosts[static_cast<size_t>(fault.rank)].name)},
                      {"nic", orNull(fault.nic)},
                      {"message", fault.message},
                      {"fatal", fault.fatal}});
  }
  return dump({{"ok", report.faults.empty()},
               {"verdict", report.verdict()},
               {"links_tested", countHosts(report.hosts) > 1},
               {"rails", report.rails},
               {"hosts", hosts},
               {"faults", faults}});
}

std::string toJson(const DoctorReport& report) {
  Json libfabric;
  Json providers = Json::array();
  if (const std::optional<ofi::ProviderReport>& survey = report.libfabric) {
    libfabric = {{"version", survey->version},
                 {"path", survey->path},
                 {"header_version", survey->headerVersion},
                 {"bundled", !survey->whyBundled.empty()}};
    providers = describeEach(survey->entries);
  }
  return dump(
      {{"ok", report.canStart()},
       {"host", report.host},
       {"plugin_path", orNull(report.pluginPath)},
       {"libfabric", libfabric},
       {"providers", providers},
       {"provider", orNull(report.provider)},
       {"protocol", orNull(report.protocol)},
       {"devices", describeEach(report.devices)},
       {"unused_nics", describeUnused(report.unusedNics)},
       {"aggregators", describeEach(report.aggregators)},
       {"ports", report.ports ? describe(*report.ports) : Json()},
       {"topology", describeEach(report.layout)},
       {"gpudirect", describe(report.gpuDirect)},
       {"dmabuf", describe(report.dmaBuf)},
       {"gin", describe(report.gin)},
       {"host_rma", describe(report.hostRma)},
       {"nccl",
        {{"finds_weft", report.foundByNccl.works},
         {"plugin_path", orNull(report.ncclLoads)},
         {"reason", orNull(report.foundByNccl.reason)}}},
       {"limits", {{"locked_memory_bytes", orNull(report.lockedBytes)}, {"descriptors", orNull(report.openFiles)}}},
       {"problems", describeEach(report.problems)}});
}

std::string toJson(const SettingsReport& report) {
  return dump({{"settings", describeEach(report.settings)}, {"warnings", report.warnings}});
}

std::string toJson(const std::vector<plugin::AggregatorHealth>& aggregators) {
  Json all = Json::array();
  for (const auto& [name, state, detail] : aggregators) {
    all.push_back({{"address", name}, {"state", plugin::nameOf(state)}, {"detail", detail}});
  }
  return dump({{"aggregators", all}});
}

std::string toJsonLine(const plugin::Aggregator& aggregator, const std::string& status) {
  const base::HostPort address = aggregator.address();
  return dump({{"status", status},
               {"address", address.text()},
               {"host", address.host},
               {"port", address.port},
               {"summary", aggregator.summary(describeTransport)}},
              kOneLine);
}

}  // namespace weft::cli
