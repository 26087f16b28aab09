#include "cli/stats/report.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "base/version.h"

namespace weft::cli {
namespace {

// The length of the well-formed UTF-8 character at the start, or 0.
size_t characterBytes(std::string_view text) {
  const auto byte = [&](size_t index) { return index < text.size() ? static_cast<uint8_t>(text[index]) : 0U; };
  const unsigned lead = byte(0);
  if (lead < 0x80) return 1;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  // The second byte's range rules out overlong forms, surrogates, and what lies beyond Unicode.
  const unsigned lowest = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  const unsigned highest = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  if (byte(1) < lowest || byte(1) > highest) return 0;
  const size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  for (size_t index = 2; index < length; ++index) {
    if ((byte(index) & 0xC0U) != 0x80) return 0;
  }
  return length;
}

// The format takes only UTF-8, and has no escape for control characters other than the newline.
std::string escaped(std::string_view text) {
  std::string value;
  while (!text.empty()) {
    const size_t length = characterBytes(text);
    const std::string_view character = text.substr(0, std::max<size_t>(length, 1));
    if (character == "\n") {
      value += "\\n";
    } else if (length == 0 || character < " " || character == "\x7F" ||
               (character > "\xC2" && character < "\xC2\xA0")) {
      value += "\uFFFD";
    } else {
      if (character == "\\" || character == "\"") value += '\\';
      value += character;
    }
    text.remove_prefix(character.size());
  }
  return value;
}

struct Labels {
  [[nodiscard]] Labels with(std::string_view name, std::string_view value) const {
    return {base::format("{}{}{}=\"{}\"", text, text.empty() ? "" : ",", name, escaped(value))};
  }
  [[nodiscard]] Labels with(std::string_view name, uint64_t value) const { return with(name, std::to_string(value)); }

  std::string text;
};

// The format wants all the samples of a metric together.
class PrometheusText {
 public:
  explicit PrometheusText(const StatsReport& report) {
    add("processes", "Jobs' processes and aggregators whose counters could be read.", {}, report.processes.size());
    add("unreadable_processes", "Processes that could not be read, by whether they are known to use Weft.",
        Labels().with("uses_weft", "yes"), report.unreadableWithWeft);
    add("unreadable_processes", "", Labels().with("uses_weft", "unknown"),
        report.unreadable - report.unreadableWithWeft);
    add("sees_all_processes", "0 in a container's PID namespace, or if /proc hides processes.", {},
        report.limitOfView.empty() ? 1 : 0);
    add("build_info", "The version of the program that read the counters.", Labels().with("version", base::version()),
        1);
    for (const WatchedProcess& process : report.processes) addProcess(process);
  }

  [[nodiscard]] std::string text() const {
    std::vector<std::string> blocks;
    blocks.reserve(metrics_.size());
    for (const auto& [name, block] : metrics_) blocks.push_back(block);
    return base::join(blocks, "\n");
  }

 private:
  void addProcess(const WatchedProcess& process) {
    const stats::Snapshot& now = process.now;
    Labels labels = Labels().with("pid", std::to_string(process.pid));
    if (process.copy > 0) labels = labels.with("copy", std::to_string(process.copy));
    add("process_info", "Who a process is.",
        labels.with("role", process.isAggregator() ? "aggregator" : "rank")
            .with("user", process.user)
            .with("command", process.command)
            .with("job_id", now.identity.job)
            .with("rank", rankOf(now.identity))
            .with("pod", now.pod.name)
            .with("namespace", now.pod.inNamespace)
            .with("pod_uid", process.podUid)
            .with("version", now.version)
            .with("libfabric_version", now.libfabricVersion)
            .with("provider", now.provider)
            .with("protocol", now.protocol)
            .with("listen", now.listensAt),
        1);
    add("process_snapshot_age_seconds", "How old its figures are; this grows while it is stopped.", labels,
        inSeconds(process.age));
    if (process.isAggregator()) add("aggregator_memory_limit_bytes", "What buffers may take.", labels, now.memoryBytes);
    for (const stats::DeviceSnapshot& device : now.devices) addDevice(labels.with("device", device.index), device);
    addOneSided(labels, now.oneSided);
    addCollectives("collnet", labels, now.collNet.finished);
    for (const stats::Group& group : now.collNet.groups) {
      addGroup(labels.with("group", group.id), group, process.isAggregator());
    }
  }

  void addDevice(const Labels& labels, const stats::DeviceSnapshot& device) {
    add("device_info", "A device's name, and the port by which its peers know it.",
        labels.with("name", device.name).with("port", device.port), 1);
    addTraffic("device", labels, device.traffic);
    addRecoveries("device", labels, device.allRails);
    add("device_wait_seconds_total", "Time spent waiting for any peer or transfer.", labels,
        inSeconds(device.waits.total));
    for (const stats::Peer& peer : device.peers) {
      addPeer(labels.with("peer", peer.identity.host)
                  .with("peer_rank", rankOf(peer.identity))
                  .with("address", peer.address)
                  .with("peer_id", peer.id),
              peer);
    }
  }

  void addPeer(const Labels& labels, const stats::Peer& peer) {
    constexpr std::string_view kOldest = "The age of the oldest unfinished request, or 0.";
    addTraffic("peer", labels, peer.traffic);
    add("peer_comms", "Open comms.", labels, peer.comms);
    add("peer_silence_seconds", "How long heartbeats have gone unanswered.", labels, inSeconds(peer.silence));
    add("peer_oldest_request_age_seconds", kOldest, labels.with("kind", "send"), inSeconds(peer.oldestSend));
    add("peer_oldest_request_age_seconds", kOldest, labels.with("kind", "receive"), inSeconds(peer.oldestReceive));
    constexpr std::string_view kWaited = "Time spent waiting for the peer to post its side, or for a transfer.";
    add("peer_wait_seconds_total", kWaited, labels.with("cause", "peer"), inSeconds(peer.waited.forPeer));
    add("peer_wait_seconds_total", kWaited, labels.with("cause", "transfer"), inSeconds(peer.waited.forTransfers));
    add("peer_sending_seconds_total", "Time during which data was on its way to the peer.", labels,
        inSeconds(peer.waited.sending));
    add("peer_stalled_seconds", "How long a comm has stood still because the peer has not posted its side.", labels,
        inSeconds(std::max(peer.unmatchedSend, peer.unmatchedReceive)));
    add("peer_undelivered_seconds", "How long data has waited without any of it arriving.", labels,
        inSeconds(peer.undelivered));
    for (size_t index = 0; index < peer.rails.size(); ++index) {
      const stats::Rail& rail = peer.rails[index];
      const Labels ofRail = labels.with("rail", index).with("nic", rail.nic).with("peer_nic", rail.peerNic);
      using State = stats::Rail::State;
      add("rail_up", "Whether the rail answers and is sound.", ofRail,
          rail.state == State::Up || rail.state == State::Standby ? 1 : 0);
      add("rail_standby", "Whether it is sound, and left unused for better rails.", ofRail,
          rail.state == State::Standby ? 1 : 0);
      add("rail_suspect", "Whether it answers, but is held down or faulty.", ofRail,
          rail.state == State::Suspect ? 1 : 0);
      if (!rail.fault.empty())
        add("rail_fault", "1, while the rail has this fault.", ofRail.with("fault", rail.fault), 1);
      if (rail.roundTrip > 0)
        add("rail_round_trip_seconds", "The shortest of late.", ofRail, inSeconds(rail.roundTrip));
      add("rail_sent_bytes_total", "Bytes delivered, with headers.", ofRail, rail.counters.deliveredBytes);
      addRecoveries("rail", ofRail, rail.counters);
    }
  }

  void addGroup(const Labels& labels, const stats::Group& group, bool inAggregator) {
    addCollectives("collnet_group", labels, group.finished);
    add("collnet_group_ranks", "The size of the group.", labels, group.ranks);
    if (inAggregator) {
      add("collnet_group_memory_bytes", "What its buffers take.", labels, group.memoryBytes);
    } else {
      add("collnet_group_oldest_request_age_seconds", "The age of the oldest unfinished collective, or 0.", labels,
          inSeconds(group.oldestCollective));
      add("collnet_group_wait_seconds_total", "Time during which finished collectives were open.", labels,
          inSeconds(group.waited));
      add("collnet_group_reducers", "The aggregators, or else the ranks, that reduce for it.", labels,
          group.reducerCount);
      add("collnet_group_aggregators", "The aggregators among those.", labels, group.aggregatorCount);
    }
  }

  void addTraffic(const std::string& scope, const Labels& labels, const stats::Traffic& traffic) {
    add(scope + "_sent_bytes_total", "Bytes of finished sends.", labels, traffic.sent.bytes);
    add(scope + "_sent_messages_total", "Finished sends.", labels, traffic.sent.messages);
    add(scope + "_received_bytes_total", "Bytes of received messages.", labels, traffic.received.bytes);
    add(scope + "_received_messages_total", "Received messages.", labels, traffic.received.messages);
    add(scope + "_packed_bytes_total", "Sent bytes that were packed.", labels, traffic.packed.bytes);
    add(scope + "_packed_wire_bytes_total", "What those came to on the wire.", labels, traffic.packed.wireBytes);
  }

  void addRecoveries(const std::string& scope, const Labels& labels, const stats::RailCounters& counters) {
    add(scope + "_retransmissions_total", "Stripes and packets that were sent again.", labels,
        counters.retransmissions);
    add(scope + "_failovers_total", "Times that a rail was given up for the others.", labels, counters.failovers);
    add(scope + "_checksum_failures_total", "Stripes and packets that arrived damaged.", labels,
        counters.checksumFailures);
  }

  void addCollectives(const std::string& scope, const Labels& labels, const stats::Collectives& finished) {
    for (size_t kind = 0; kind < kCollectiveNames.size(); ++kind) {
      add(scope + "_operations_total", "Finished collectives.", labels.with("operation", kCollectiveNames.at(kind)),
          finished.byKind.at(kind));
    }
    add(scope + "_bytes_total", "Bytes of finished collectives.", labels, finished.bytes);
  }

  void addOneSided(const Labels& labels, const stats::OneSided& counts) {
    add("one_sided_puts_total", "Finished puts of GIN and host RMA.", labels, counts.puts);
    add("one_sided_put_bytes_total", "Bytes of finished puts.", labels, counts.putBytes);
    add("one_sided_gets_total", "Finished gets.", labels, counts.gets);
    add("one_sided_get_bytes_total", "Bytes of finished gets.", labels, counts.getBytes);
    add("one_sided_signals_sent_total", "Signals sent, with or without a put.", labels, counts.signalsSent);
    add("one_sided_signals_received_total", "Signals received.", labels, counts.signalsReceived);
  }

  template <class Number>
  void add(const std::string& name, std::string_view help, const Labels& labels, Number value) {
    std::string& block = metrics_[name];
    if (block.empty()) {
      block = base::format("# HELP weft_{0} {1}\n# TYPE weft_{0} {2}", name, help,
                           name.ends_with("_total") ? "counter" : "gauge");
    }
    block += base::format("\nweft_{}{} {}", name, labels.text.empty() ? "" : "{" + labels.text + "}", value);
  }

  std::map<std::string, std::string> metrics_;
};

}  // namespace

std::string toPrometheus(const StatsReport& report) { return PrometheusText(report).text(); }

}  // namespace weft::cli
