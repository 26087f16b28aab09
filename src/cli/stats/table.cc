#include "cli/stats/report.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/text.h"
#include "cli/console.h"
#include "cli/numbers.h"
#include "cli/transport_name.h"

namespace weft::cli {
namespace {

constexpr stats::Nanoseconds kSilenceWorthShowing = 1'000'000'000;
constexpr size_t kShownCommandLine = 80;

struct Cell {
  Cell(std::string_view content = "", std::optional<Style> look = std::nullopt)  // NOLINT(google-explicit-constructor)
      : text(base::printable(content)), style(look) {}

  std::string text;
  std::optional<Style> style;
};
using Cells = std::vector<Cell>;

Cell amount(uint64_t bytes) {
  constexpr std::array<std::string_view, 6> kPrefixes{"Ki", "Mi", "Gi", "Ti", "Pi", "Ei"};
  if (bytes < 1024) return {base::format("{} B", bytes)};
  double value = static_cast<double>(bytes) / 1024;
  size_t prefix = 0;
  for (; value >= 1024; value /= 1024) ++prefix;
  return {base::format("{} {}B", formatFigure(value), kPrefixes.at(prefix))};
}

std::string duration(stats::Nanoseconds time) {
  const double seconds = inSeconds(time);
  if (seconds < 1) return base::format("{:.0f} ms", seconds * 1000);
  if (seconds < 120) return base::format("{:.1f} s", seconds);
  return seconds < 7200 ? base::format("{:.0f} min", seconds / 60) : base::format("{:.1f} h", seconds / 3600);
}

Cell gbit(std::optional<double> rate) { return {rate ? base::format("{:.3f}", *rate) : "-"}; }
Cell operationRate(std::optional<double> rate) { return {rate ? base::format("{:.0f}", *rate) : "-"}; }
Cell errorCount(uint64_t count) {
  return {std::to_string(count), count > 0 ? std::optional(Style::Yellow) : std::nullopt};
}
Cell wait(std::string_view what, stats::Nanoseconds time) {
  return {time == 0 ? "-" : base::format("{}{}", what, duration(time))};
}

bool isSilent(const stats::Peer& peer) { return peer.silence > kSilenceWorthShowing; }
Style styleOf(const stats::Rail& rail) {
  using State = stats::Rail::State;
  return rail.state == State::Down ? Style::Red : rail.state == State::Suspect ? Style::Yellow : Style::Green;
}
bool isFaulty(const stats::Rail& rail) { return styleOf(rail) != Style::Green; }
bool hasProblem(const stats::Peer& peer) {
  return isSilent(peer) || std::any_of(peer.rails.begin(), peer.rails.end(), isFaulty);
}

class ProcessTable {
 public:
  ProcessTable(const WatchedProcess& process, std::vector<std::string>& lines) : process_(process), lines_(lines) {}

  void compose() {
    addTitle();
    addHeader({"peer, rail", "state", "out Gbit/s", "in Gbit/s", "sent", "received", "retrans", "failovers", "corrupt",
               "round trip", "waiting", "oldest wait"});
    for (size_t index = 0; index < process_.now.devices.size(); ++index) {
      addDevice(process_.now.devices[index], process_.earlier.devices[index]);
    }
    layOutRows();
    for (const stats::DeviceSnapshot& device : process_.now.devices) addPacking(device);
    const stats::CollNet& collNet = process_.now.collNet;
    if (process_.isAggregator() || !collNet.groups.empty() || collNet.finished.total() > 0) addCollNet();
    addOneSided(process_.now.oneSided, process_.earlier.oneSided);
  }

 private:
  void addTitle() {
    const stats::Snapshot& now = process_.now;
    std::vector<std::string> facts{"user " + process_.user};
    if (process_.isAggregator()) {
      facts.push_back(base::format("aggregator at {} with {}", now.listensAt, amount(now.memoryBytes).text));
    }
    if (!now.identity.job.empty()) facts.push_back("job " + now.identity.job);
    if (now.identity.hasRank()) facts.push_back("rank " + rankOf(now.identity));
    if (!now.pod.name.empty()) facts.push_back("pod " + now.pod.name);
    facts.insert(facts.end(), {"Weft " + now.version, describeTransport(now.provider, now.protocol),
                               "up " + duration(now.takenAt - now.startedAt)});
    const std::string title =
        base::format("pid {}: {}", process_.pid, process_.commandLine.substr(0, kShownCommandLine));
    lines_.push_back(styled(base::printable(title), Style::Bold));
    lines_.push_back("  " + base::printable(base::join(facts)));
    if (!process_.isStale()) return;
    lines_.push_back(styled(
        base::format("  stale: these figures are {} old; the process is stopped or stuck", duration(process_.age)),
        Style::Red));
  }

  // Peers with a problem come first, where a short screen still shows them.
  void addDevice(const stats::DeviceSnapshot& device, const stats::DeviceSnapshot& earlier) {
    addTraffic({base::format("device {}: {}, port {}", device.index, device.name, device.port)}, {}, device.traffic,
               earlier.traffic, device.allRails);
    addWaiting(device.waits.total, earlier.waits.total);
    std::vector<size_t> order(device.peers.size());
    std::iota(order.begin(), order.end(), size_t{0});
    std::stable_partition(order.begin(), order.end(), [&](size_t peer) { return hasProblem(device.peers[peer]); });
    for (const size_t peer : order) addPeer(device.peers[peer], earlier.peers[peer]);
    for (const stats::LostPeer& lost : device.lostPeers) {
      addTraffic(peerCell(lost.last), Cell("lost", Style::Red), lost.last.traffic, lost.last.traffic,
                 lost.last.allRails());
    }
  }

  static Cell peerCell(const stats::Peer& peer) {
    const stats::Identity& identity = peer.identity;
    const std::string role = identity.hasRank()      ? " rank " + rankOf(identity)
                             : identity.isAggregator ? " aggregator"
                             : identity.pid != 0     ? base::format(" pid {}", identity.pid)
                                                     : "";
    return {base::format("  {}{} {}", identity.host, role, peer.address)};
  }

  void addWaiting(stats::Nanoseconds now, stats::Nanoseconds earlier) {
    const std::optional<double> share = process_.shareOfTime(now, earlier);
    rows_.back().insert(rows_.back().end(), {Cell(), Cell(share ? base::format("{:.0f}%", 100 * *share) : "-")});
  }

  void addPeer(const stats::Peer& peer, const stats::Peer& earlier) {
    const Cell state =
        isSilent(peer) ? Cell("silent " + duration(peer.silence), Style::Red) : Cell(counted(peer.comms, "comm"));
    addTraffic(peerCell(peer), state, peer.traffic, earlier.traffic, peer.allRails());
    addWaiting(peer.waited.forPeer + peer.waited.forTransfers, earlier.waited.forPeer + earlier.waited.forTransfers);
    rows_.back().push_back(peer.oldestSend > peer.oldestReceive ? wait("send ", peer.oldestSend)
                                                                : wait("recv ", peer.oldestReceive));
    for (size_t rail = 0; rail < peer.rails.size(); ++rail) addRail(peer.rails[rail], earlier.rails[rail]);
  }

  void addRail(const stats::Rail& rail, const stats::Rail& earlier) {
    const auto& [bytes, retransmissions, failovers, checksumFailures] = rail.counters;
    rows_.push_back({Cell(base::format("    {} -> {}", rail.nic, rail.peerNic)),
                     Cell(rail.fault.empty() ? std::string(nameOf(rail.state))
                                             : base::format("{}: {}", nameOf(rail.state), rail.fault),
                          styleOf(rail)),
                     gbit(process_.gbitPerSecond(bytes, earlier.counters.deliveredBytes)), Cell(), amount(bytes),
                     Cell(), errorCount(retransmissions), errorCount(failovers), errorCount(checksumFailures),
                     Cell(rail.roundTrip == 0 ? "-" : base::format("{:.2f} ms", 1000 * inSeconds(rail.roundTrip)))});
  }

  void addTraffic(const Cell& name, const Cell& state, const stats::Traffic& traffic, const stats::Traffic& earlier,
                  const stats::RailCounters& rails) {
    rows_.push_back({name, state, gbit(process_.gbitPerSecond(traffic.sent.bytes, earlier.sent.bytes)),
                     gbit(process_.gbitPerSecond(traffic.received.bytes, earlier.received.bytes)),
                     amount(traffic.sent.bytes), amount(traffic.received.bytes), errorCount(rails.retransmissions),
                     errorCount(rails.failovers), errorCount(rails.checksumFailures)});
  }

  void addPacking(const stats::DeviceSnapshot& device) {
    const stats::Packed& packed = device.traffic.packed;
    if (packed.wireBytes == 0) return;
    lines_.push_back(base::format("  device {} packed {} into {}, {:.2f} times smaller", device.index,
                                  amount(packed.bytes).text, amount(packed.wireBytes).text,
                                  static_cast<double>(packed.bytes) / static_cast<double>(packed.wireBytes)));
  }

  void addCollNet() {
    const stats::CollNet& now = process_.now.collNet;
    const stats::CollNet& earlier = process_.earlier.collNet;
    const bool serves = process_.isAggregator();
    addHeader({"CollNet", "", "ops/s", "Gbit/s", kCollectiveNames[0], kCollectiveNames[1], kCollectiveNames[2], "bytes",
               serves ? "memory" : "oldest wait"});
    addCollectives("all groups", "", now.finished, earlier.finished);
    for (size_t index = 0; index < now.groups.size(); ++index) {
      const stats::Group& group = now.groups[index];
      const std::string members = serves ? counted(group.ranks, "rank")
                                         : base::format("rank {} of {}, {}", group.rank, group.ranks, group.reducers);
      addCollectives("  group " + group.id, members, group.finished, earlier.groups[index].finished);
      rows_.back().push_back(serves ? amount(group.memoryBytes) : wait("", group.oldestCollective));
    }
    layOutRows();
  }

  void addCollectives(std::string_view name, std::string_view members, const stats::Collectives& now,
                      const stats::Collectives& earlier) {
    Cells row{name, members, operationRate(process_.perSecond(now.total(), earlier.total())),
              gbit(process_.gbitPerSecond(now.bytes, earlier.bytes))};
    for (const uint64_t count : now.byKind) row.emplace_back(std::to_string(count));
    row.push_back(amount(now.bytes));
    rows_.push_back(std::move(row));
  }

  void addOneSided(const stats::OneSided& now, const stats::OneSided& earlier) {
    if (now.puts + now.gets + now.signalsSent + now.signalsReceived == 0) return;
    const auto addCount = [&](std::string_view name, uint64_t count, uint64_t before) {
      rows_.push_back({name, Cell(), operationRate(process_.perSecond(count, before)), Cell(std::to_string(count))});
    };
    const auto addBytes = [&](uint64_t bytes, uint64_t before) {
      rows_.back().insert(rows_.back().end(), {gbit(process_.gbitPerSecond(bytes, before)), amount(bytes)});
    };
    addHeader({"GIN, host RMA", "", "ops/s", "ops", "Gbit/s", "bytes"});
    addCount("puts", now.puts, earlier.puts);
    addBytes(now.putBytes, earlier.putBytes);
    addCount("gets", now.gets, earlier.gets);
    addBytes(now.getBytes, earlier.getBytes);
    addCount("signals sent", now.signalsSent, earlier.signalsSent);
    addCount("signals received", now.signalsReceived, earlier.signalsReceived);
    layOutRows();
  }

  void addHeader(std::initializer_list<std::string_view> names) {
    lines_.emplace_back();
    rows_.assign(1, {});
    for (const std::string_view name : names) rows_.front().emplace_back(name, Style::Bold);
  }

  void layOutRows() {
    constexpr size_t kWordColumns = 2;
    std::vector<size_t> widths(rows_.front().size());
    for (const Cells& row : rows_) {
      for (size_t column = 0; column < row.size(); ++column) {
        widths[column] = std::max(widths[column], row[column].text.size());
      }
    }
    for (const Cells& row : rows_) {
      std::string& line = lines_.emplace_back();
      for (size_t column = 0; column < row.size(); ++column) {
        const auto& [text, style] = row[column];
        const std::string shown = style ? styled(text, *style) : text;
        const std::string padding(widths[column] - text.size(), ' ');
        line += base::format("  {}", column < kWordColumns ? shown + padding : padding + shown);
      }
    }
  }

  const WatchedProcess& process_;
  std::vector<std::string>& lines_;
  std::vector<Cells> rows_;
};

}  // namespace

std::vector<std::string> tabulate(const StatsReport& report) {
  std::vector<std::string> lines;
  for (const WatchedProcess& process : report.processes) {
    if (!lines.empty()) lines.emplace_back();
    ProcessTable(process, lines).compose();
  }
  if (lines.empty() && report.unreadable == 0) {
    lines.emplace_back(report.limitOfView.empty() ? "No job or aggregator uses Weft on this host."
                                                  : "No job or aggregator uses Weft among the processes in sight.");
  }
  if (report.unreadable > 0) {
    const std::string ofWeft = report.unreadableWithWeft == 0
                                   ? "none of them has a thread of Weft's"
                                   : base::format("Weft runs in {} of them", report.unreadableWithWeft);
    const char* others = report.processes.empty() ? " None of the others uses Weft." : "";
    if (!lines.empty()) lines.emplace_back();
    lines.push_back(base::format("{} process{} could not be read; {}.{}", report.unreadable,
                                 report.unreadable == 1 ? "" : "es", ofWeft, others));
  }
  if (report.processes.empty() && !report.limitOfView.empty())
    lines.push_back(base::format("Note: {}.", report.limitOfView));
  return lines;
}

}  // namespace weft::cli
