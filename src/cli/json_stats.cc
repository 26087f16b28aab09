// Writes the JSON of `weft stats`, and reads it again for `weft stats --job`.
#include <algorithm>
#include <charconv>
#include <sstream>

#include "base/text.h"
#include "base/try.h"
#include "cli/json.h"
#include "cli/json_support.h"
#include "cli/stats/job.h"
#include "cli/stats/report.h"

namespace weft::cli {
namespace {

std::string hexOf(uint64_t id) { return base::format("{:016x}", id); }
Json ageOf(stats::Nanoseconds wait) { return wait == 0 ? Json() : Json(inSeconds(wait)); }

Json toFields(const stats::Identity& identity) {
  return {{"pid", identity.pid == 0 ? Json() : Json(identity.pid)},
          {"role", identity.isAggregator ? "aggregator" : "rank"},
          {"process_id", identity.id == 0 ? Json() : Json(hexOf(identity.id))},
          {"host", identity.host},
          {"job", orNull(identity.job)},
          {"rank", orNull(rankOf(identity))}};
}

Json merged(Json fields, const Json& more) {
  fields.update(more);
  return fields;
}

// A process's snapshot, with the rates since the earlier one. Each of() describes one part of it.
class StatsJson {
 public:
  explicit StatsJson(const WatchedProcess& process) : process_(process) {}

  [[nodiscard]] Json whole() const {
    const stats::Snapshot& now = process_.now;
    Json collNet = of(now.collNet.finished, process_.earlier.collNet.finished);
    collNet["groups"] = ofEach(now.collNet.groups, process_.earlier.collNet.groups);
    return merged(toFields(now.identity),
                  {{"pid", process_.pid},
                   {"user", process_.user},
                   {"command", process_.command},
                   {"command_line", process_.commandLine},
                   {"pod", orNull(now.pod.name)},
                   {"namespace", orNull(now.pod.inNamespace)},
                   {"pod_uid", orNull(process_.podUid)},
                   {"version", now.version},
                   {"libfabric_version", now.libfabricVersion},
                   {"provider", now.provider},
                   {"protocol", now.protocol},
                   {"listen", orNull(now.listensAt)},
                   {"memory_limit_bytes", process_.isAggregator() ? Json(now.memoryBytes) : Json()},
                   {"uptime_s", inSeconds(now.takenAt - now.startedAt)},
                   {"age_s", inSeconds(process_.age)},
                   {"interval_s", orNull(process_.interval())},
                   {"stale", process_.isStale()},
                   {"devices", ofEach(now.devices, process_.earlier.devices)},
                   {"collnet", collNet},
                   {"one_sided", of(now.oneSided, process_.earlier.oneSided)}});
  }

 private:
  template <class Item>
  [[nodiscard]] Json ofEach(const stats::WireVector<Item>& now, const stats::WireVector<Item>& earlier) const {
    Json list = Json::array();
    for (size_t index = 0; index < now.size(); ++index) list.push_back(of(now[index], earlier[index]));
    return list;
  }

  [[nodiscard]] Json of(stats::Nanoseconds now, stats::Nanoseconds earlier) const {
    return {{"total_s", inSeconds(now)}, {"share", orNull(process_.shareOfTime(now, earlier))}};
  }

  [[nodiscard]] Json of(const stats::Flow& now, const stats::Flow& earlier) const {
    return {{"bytes", now.bytes},
            {"messages", now.messages},
            {"gbit_s", orNull(process_.gbitPerSecond(now.bytes, earlier.bytes))},
            {"messages_s", orNull(process_.perSecond(now.messages, earlier.messages))}};
  }

  static Json of(const stats::Packed& packed) { return {{"bytes", packed.bytes}, {"wire_bytes", packed.wireBytes}}; }

  [[nodiscard]] Json of(const stats::DeviceSnapshot& now, const stats::DeviceSnapshot& earlier) const {
    Json lost = Json::array();
    for (const stats::LostPeer& peer : now.lostPeers)
      lost.push_back(merged(toFields(peer.last.identity), {{"reason", peer.reason}}));
    return {{"index", now.index},
            {"name", now.name},
            {"port", now.port},
            {"sent", of(now.traffic.sent, earlier.traffic.sent)},
            {"received", of(now.traffic.received, earlier.traffic.received)},
            {"packed", of(now.traffic.packed)},
            {"retransmissions", now.allRails.retransmissions},
            {"failovers", now.allRails.failovers},
            {"checksum_failures", now.allRails.checksumFailures},
            {"waited", of(now.waits.total, earlier.waits.total)},
            {"longest_ended_wait_s", inSeconds(now.waits.longestEnded)},
            {"since_sent_s", ageOf(now.waits.sinceSent)},
            {"since_received_s", ageOf(now.waits.sinceReceived)},
            {"peers", ofEach(now.peers, earlier.peers)},
            {"lost_peers", lost}};
  }

  [[nodiscard]] Json of(const stats::Peer& now, const stats::Peer& earlier) const {
    return merged(merged({{"id", now.id}}, toFields(now.identity)),
                  {{"address", now.address},
                   {"local", now.isLocal},
                   {"comms", now.comms},
                   {"sent", of(now.traffic.sent, earlier.traffic.sent)},
                   {"received", of(now.traffic.received, earlier.traffic.received)},
                   {"packed", of(now.traffic.packed)},
                   {"retransmissions", now.allRails().retransmissions},
                   {"failovers", now.allRails().failovers},
                   {"checksum_failures", now.allRails().checksumFailures},
                   {"waited_for_peer", of(now.waited.forPeer, earlier.waited.forPeer)},
                   {"waited_for_transfers", of(now.waited.forTransfers, earlier.waited.forTransfers)},
                   {"sending", of(now.waited.sending, earlier.waited.sending)},
                   {"oldest_send_s", ageOf(now.oldestSend)},
                   {"oldest_receive_s", ageOf(now.oldestReceive)},
                   {"unmatched_send_s", ageOf(now.unmatchedSend)},
                   {"unmatched_receive_s", ageOf(now.unmatchedReceive)},
                   {"untested_s", ageOf(now.untestedFor)},
                   {"undelivered_s", ageOf(now.undelivered)},
                   {"silence_s", inSeconds(now.silence)},
                   {"rails", ofEach(now.rails, earlier.rails)}});
  }

  [[nodiscard]] Json of(const stats::Rail& now, const stats::Rail& earlier) const {
    return {
        {"nic", now.nic},
        {"peer_nic", now.peerNic},
        {"state", nameOf(now.state)},
        {"fault", orNull(now.fault)},
        {"round_trip_s", ageOf(now.roundTrip)},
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

  [[nodiscard]] Json of(const stats::OneSided& now, const stats::OneSided& earlier) const {
    const auto counted = [&](uint64_t count, uint64_t before) {
      return Json{{"operations", count}, {"operations_s", orNull(process_.perSecond(count, before))}};
    };
    const auto moved = [&](uint64_t bytes, uint64_t before) {
      return Json{{"bytes", bytes}, {"gbit_s", orNull(process_.gbitPerSecond(bytes, before))}};
    };
    return {{"puts", merged(counted(now.puts, earlier.puts), moved(now.putBytes, earlier.putBytes))},
            {"gets", merged(counted(now.gets, earlier.gets), moved(now.getBytes, earlier.getBytes))},
            {"signals_sent", counted(now.signalsSent, earlier.signalsSent)},
            {"signals_received", counted(now.signalsReceived, earlier.signalsReceived)}};
  }

  [[nodiscard]] Json of(const stats::Group& now, const stats::Group& earlier) const {
    Json group = {{"id", now.id}, {"key", hexOf(now.key)}, {"ranks", now.ranks}};
    if (process_.isAggregator()) {
      group["memory_bytes"] = now.memoryBytes;
    } else {
      group.update({{"rank", now.rank},
                    {"reducers", now.reducers},
                    {"reducer_count", now.reducerCount},
                    {"aggregator_count", now.aggregatorCount},
                    {"oldest_s", ageOf(now.oldestCollective)},
                    {"stalled_s", ageOf(now.stalled)},
                    {"waited", of(now.waited, earlier.waited)},
                    {"longest_ended_wait_s", inSeconds(now.longestEnded)}});
    }
    return merged(group, of(now.finished, earlier.finished));
  }

  const WatchedProcess& process_;
};

Json toFields(const JobFinding& finding) {
  return {{"kind", finding.kindName()},
          {"message", finding.message},
          {"culprit", finding.culprit ? toFields(*finding.culprit) : Json()},
          {"nic", orNull(finding.nic)},
          {"other_end", finding.peer ? toFields(*finding.peer) : Json()}};
}

// ---- Reading. These throw Json::exception for a field that is missing or of another type.

template <class Value>
Value valueAt(const Json& object, const char* key) {
  const Json& value = object.at(key);
  return value.is_null() ? Value{} : value.get<Value>();
}
double numberAt(const Json& object, const char* key) { return valueAt<double>(object, key); }
std::string textAt(const Json& object, const char* key) { return valueAt<std::string>(object, key); }
const Json::array_t& listAt(const Json& object, const char* key) {
  return object.at(key).get_ref<const Json::array_t&>();
}

stats::Identity readIdentity(const Json& object) {
  stats::Identity identity;
  const std::string id = textAt(object, "process_id");
  const std::string rank = textAt(object, "rank");
  std::from_chars(id.data(), id.data() + id.size(), identity.id, 16);
  std::from_chars(rank.data(), rank.data() + rank.size(), identity.rank);
  identity.host = textAt(object, "host");
  identity.pid = valueAt<uint32_t>(object, "pid");
  identity.job = textAt(object, "job");
  identity.isAggregator = textAt(object, "role") == "aggregator";
  return identity;
}

SeenPeer readPeer(const Json& object) {
  SeenPeer peer{readIdentity(object),
                valueAt<bool>(object, "local"),
                numberAt(object, "unmatched_send_s"),
                numberAt(object, "unmatched_receive_s"),
                numberAt(object, "untested_s"),
                numberAt(object, "undelivered_s"),
                numberAt(object, "silence_s"),
                numberAt(object.at("sending"), "share"),
                numberAt(object.at("sent"), "gbit_s")};
  if (peer.unmatchedSend == 0) peer.transferring = numberAt(object, "oldest_send_s");
  if (peer.unmatchedReceive == 0) peer.transferring = std::max(peer.transferring, numberAt(object, "oldest_receive_s"));
  for (const Json& rail : listAt(object, "rails")) {
    peer.rails.push_back({textAt(rail, "nic"), textAt(rail, "peer_nic"), textAt(rail, "fault"),
                          textAt(rail, "state") == "up" ? numberAt(rail, "round_trip_s") : 0});
  }
  return peer;
}

// A process waits as long as its busiest device or group.
void addWaits(SeenProcess& process, const Json& waited, double unusual) {
  process.waitingShare = std::max(process.waitingShare, numberAt(waited, "share"));
  process.usualWaits = std::max(process.usualWaits, numberAt(waited, "total_s") - unusual);
  process.unusualWaits = std::max(process.unusualWaits, unusual);
}

void addDevice(SeenProcess& process, const Json& device) {
  double present = 0;
  for (const Json& object : listAt(device, "peers")) {
    const SeenPeer& peer = process.peers.emplace_back(readPeer(object));
    present = std::max(
        {present, peer.unmatchedSend - peer.untestedFor, peer.unmatchedReceive - peer.untestedFor, peer.undelivered});
  }
  for (const Json& lost : listAt(device, "lost_peers"))
    process.lost.push_back({readIdentity(lost), textAt(lost, "reason")});
  addWaits(process, device.at("waited"), numberAt(device, "longest_ended_wait_s") + present);
  process.sentBytes += valueAt<uint64_t>(device.at("sent"), "bytes");
  process.receivedBytes += valueAt<uint64_t>(device.at("received"), "bytes");
  const auto keepLatest = [&](std::optional<double>& ago, const char* key) {
    if (const double value = numberAt(device, key); value > 0) ago = std::min(ago.value_or(value), value);
  };
  keepLatest(process.sinceSent, "since_sent_s");
  keepLatest(process.sinceReceived, "since_received_s");
}

SeenProcess readProcess(const Json& object) {
  SeenProcess process{readIdentity(object), numberAt(object, "uptime_s"),
                      valueAt<bool>(object, "stale") ? numberAt(object, "age_s") : 0, numberAt(object, "interval_s")};
  if (process.identity.isAggregator) return process;
  for (const Json& device : listAt(object, "devices")) addDevice(process, device);
  for (const Json& group : listAt(object.at("collnet"), "groups")) {
    process.groups.push_back({textAt(group, "key"), valueAt<uint32_t>(group, "ranks"),
                              valueAt<uint32_t>(group, "aggregator_count"), numberAt(group, "stalled_s")});
    addWaits(process, group.at("waited"), numberAt(group, "longest_ended_wait_s"));
  }
  return process;
}

void addReport(const Json& report, Observations& seen) {
  const std::string host = textAt(report, "host");
  for (const Json& object : listAt(report, "processes")) {
    SeenProcess process = readProcess(object);
    seen.hosts.insert(process.identity.host);  // a container may have a name of its own
    const uint64_t id = process.identity.id;
    seen.processes.insert_or_assign(id, std::move(process));
  }
  seen.hosts.insert(host);
  for (const Json& text : listAt(report, "warnings")) {
    const std::string warning = base::printable(base::format("{}: {}", host, text.get<std::string>()));
    if (std::ranges::count(seen.warnings, warning) == 0) seen.warnings.push_back(warning);
  }
}

}  // namespace

std::string toJson(const StatsReport& report, bool onOneLine) {
  Json processes = Json::array();
  for (const WatchedProcess& process : report.processes) processes.push_back(StatsJson(process).whole());
  return dump({{"host", report.host},
               {"processes", processes},
               {"unreadable_processes", report.unreadable},
               {"unreadable_weft_processes", report.unreadableWithWeft},
               {"sees_all_processes", report.limitOfView.empty()},
               {"warnings", report.warnings}},
              onOneLine ? kOneLine : kIndent);
}

std::string toJson(const JobReport& report) {
  Json jobs = Json::array();
  for (const JobVerdict& job : report.jobs) {
    Json findings = Json::array();
    for (const JobFinding& finding : job.findings) findings.push_back(toFields(finding));
    jobs.push_back({{"job", orNull(job.job)},
                    {"ranks", job.ranks},
                    {"hosts", job.hosts},
                    {"hung", job.isHung},
                    {"verdict", findings.empty() ? Json() : findings.front()},
                    {"findings", findings}});
  }
  return dump({{"hosts", report.hosts}, {"jobs", jobs}, {"warnings", report.warnings}});
}

Result<void> readStatsJson(const std::string& text, Observations& seen) try {
  std::istringstream stream(text);
  if ((stream >> std::ws).eof()) return fail(Status::InvalidArgument, "it is empty");
  do {
    Json document;
    stream >> document;
    if (!document.is_array()) addReport(document, seen);
    for (size_t index = 0; document.is_array() && index < document.size(); ++index) addReport(document[index], seen);
  } while (!(stream >> std::ws).eof());
  return {};
} catch (const Json::exception& error) {
  return fail(Status::InvalidArgument, "it is not what `weft stats --json` of version {} prints: {:.200}",
              base::version(), base::printable(error.what()));
}

}  // namespace weft::cli
