// The only file that compiles nlohmann-json, which is slow to compile.
#include "cli/json.h"

#include <nlohmann/json.hpp>

#include "base/version.h"
#include "cli/bench/report.h"
#include "cli/check/report.h"
#include "cli/doctor/report.h"
#include "cli/settings/settings.h"
#include "cli/stats/report.h"
#include "plugin/aggregator.h"

namespace weft::cli {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kOneLine = -1;
constexpr int kIndent = 2;

// Invalid UTF-8 is replaced, since paths and device names may hold any bytes.
std::string dump(const Json& fields, int indent = kIndent) {
  Json document = {{"weft_version", base::version()}};
  document.update(fields);
  return document.dump(indent, ' ', false, Json::error_handler_t::replace);
}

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

Json orNull(std::string_view text) { return text.empty() ? Json() : Json(text); }

template <class Number>
Json orNull(const std::optional<Number>& number) {
  return number ? Json(*number) : Json();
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

Json describe(const DoctorReport::Ports& ports) {
  return {{"low", ports.low}, {"high", ports.high}, {"free", ports.free}};
}

// A process's snapshot, with the rates since the earlier one. Each of() describes one part of it.
class StatsJson {
 public:
  explicit StatsJson(const WatchedProcess& process) : process_(process) {}

  [[nodiscard]] Json whole() const {
    const stats::Snapshot& now = process_.now;
    Json collNet = of(now.collNet.finished, process_.earlier.collNet.finished);
    collNet["groups"] = ofEach(now.collNet.groups, process_.earlier.collNet.groups);
    return {{"pid", process_.pid},
            {"role", process_.isAggregator() ? "aggregator" : "rank"},
            {"user", process_.user},
            {"command", process_.command},
            {"command_line", process_.commandLine},
            {"job", orNull(now.job)},
            {"rank", orNull(now.rank)},
            {"provider", now.provider},
            {"protocol", now.protocol},
            {"listen", orNull(now.listensAt)},
            {"memory_limit_bytes", process_.isAggregator() ? Json(now.memoryBytes) : Json()},
            {"uptime_s", inSeconds(now.takenAt - now.startedAt)},
            {"age_s", inSeconds(process_.age)},
            {"stale", process_.isStale()},
            {"devices", ofEach(now.devices, process_.earlier.devices)},
            {"collnet", collNet}};
  }

 private:
  static Json ageOf(stats::Nanoseconds wait) { return wait == 0 ? Json() : Json(inSeconds(wait)); }

  template <class Item>
  [[nodiscard]] Json ofEach(const stats::WireVector<Item>& now, const stats::WireVector<Item>& earlier) const {
    Json list = Json::array();
    for (size_t index = 0; index < now.size(); ++index) list.push_back(of(now[index], earlier[index]));
    return list;
  }

  [[nodiscard]] Json of(const stats::Flow& now, const stats::Flow& earlier) const {
    return {{"bytes", now.bytes},
            {"messages", now.messages},
            {"gbit_s", orNull(process_.gbitPerSecond(now.bytes, earlier.bytes))},
            {"messages_s", orNull(process_.perSecond(now.messages, earlier.messages))}};
  }

  [[nodiscard]] Json of(const stats::DeviceSnapshot& now, const stats::DeviceSnapshot& earlier) const {
    return {{"index", now.index},
            {"name", now.name},
            {"port", now.port},
            {"sent", of(now.traffic.sent, earlier.traffic.sent)},
            {"received", of(now.traffic.received, earlier.traffic.received)},
            {"retransmissions", now.allRails.retransmissions},
            {"failovers", now.allRails.failovers},
            {"checksum_failures", now.allRails.checksumFailures},
            {"peers", ofEach(now.peers, earlier.peers)}};
  }

  [[nodiscard]] Json of(const stats::Peer& now, const stats::Peer& earlier) const {
    return {{"id", now.id},
            {"host", now.host},
            {"address", now.address},
            {"comms", now.comms},
            {"sent", of(now.traffic.sent, earlier.traffic.sent)},
            {"received", of(now.traffic.received, earlier.traffic.received)},
            {"retransmissions", now.allRails().retransmissions},
            {"failovers", now.allRails().failovers},
            {"checksum_failures", now.allRails().checksumFailures},
            {"oldest_send_s", ageOf(now.oldestSend)},
            {"oldest_receive_s", ageOf(now.oldestReceive)},
            {"silence_s", inSeconds(now.silence)},
            {"rails", ofEach(now.rails, earlier.rails)}};
  }

  [[nodiscard]] Json of(const stats::Rail& now, const stats::Rail& earlier) const {
    return {
        {"nic", now.nic},
        {"peer_nic", now.peerNic},
        {"state", nameOf(now.state)},
        {"sent_bytes", now.counters.deliveredBytes},
        {"sent_gbit_s", orNull(process_.gbitPerSecond(now.counters.deliveredBytes, earlier.counters.deliveredBytes))},
        {"retransmissions", now.counters.retransmissions},
        {"failovers", now.counters.failovers},
        {"checksum_failures", now.counters.checksumFailures}};
  }

  [[nodiscard]] Json of(const stats::Collectives& now, const stats::Collectives& earlier) const {
    return {{"all_reduces", now.byKind[0]},
            {"all_gathers", now.byKind[1]},
            {"reduce_scatters", now.byKind[2]},
            {"bytes", now.bytes},
            {"operations_s", orNull(process_.perSecond(now.total(), earlier.total()))},
            {"gbit_s", orNull(process_.gbitPerSecond(now.bytes, earlier.bytes))}};
  }

  [[nodiscard]] Json of(const stats::Group& now, const stats::Group& earlier) const {
    Json group = {{"id", now.id}, {"ranks", now.ranks}};
    if (process_.isAggregator()) {
      group["memory_bytes"] = now.memoryBytes;
    } else {
      group.update({{"rank", now.rank}, {"reducers", now.reducers}, {"oldest_s", ageOf(now.oldestCollective)}});
    }
    group.update(of(now.finished, earlier.finished));
    return group;
  }

  const WatchedProcess& process_;
};

Json describe(const WatchedProcess& process) { return StatsJson(process).whole(); }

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
               {"in_flight", options.pass.inFlight},
               {"time_s", options.pass.time.count()},
               {"repetitions", options.repetitions},
               {"memory", describe(report.memory)},
               {"plugins", describeEach(report.plugins)},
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
       {"ports", report.ports ? describe(*report.ports) : Json()},
       {"topology", describeEach(report.layout)},
       {"gpudirect", describe(report.gpuDirect)},
       {"dmabuf", describe(report.dmaBuf)},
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

std::string toJson(const StatsReport& report, bool onOneLine) {
  return dump({{"processes", describeEach(report.processes)}, {"warnings", report.warnings}},
              onOneLine ? kOneLine : kIndent);
}

std::string toJsonLine(const plugin::Aggregator& aggregator, const std::string& status) {
  const base::HostPort address = aggregator.address();
  return dump({{"status", status},
               {"address", address.text()},
               {"host", address.host},
               {"port", address.port},
               {"summary", aggregator.summary()}},
              kOneLine);
}

}  // namespace weft::cli
