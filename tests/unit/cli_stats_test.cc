// The three forms of `weft stats`, on a snapshot that no healthy job has.
#include <catch2/catch.hpp>

#include "base/text.h"
#include "cli/json.h"
#include "cli/stats/report.h"

namespace weft::cli {
namespace {

using Catch::Contains;

// It passes through the codec, as it does on its way from a job.
StatsReport reportOfFaultyRails() {
  using State = stats::Rail::State;
  stats::Snapshot snapshot;
  stats::DeviceSnapshot& device = snapshot.devices.emplace_back();
  device.allRails.checksumFailures = 71;
  device.peers.resize(2);
  device.peers[0].identity.host = "sound";
  device.peers[0].rails.push_back({"lan", "far", State::Standby, {}});
  device.peers[1].identity.host = "faulty";
  device.peers[1].id = 1;
  device.peers[1].rails.push_back({"first", "far", State::Suspect, {.checksumFailures = 13}});
  device.peers[1].rails.push_back({"second", "far", State::Up, {.checksumFailures = 4}});

  std::array<std::byte, 4096> space{};
  base::Writer writer(space);
  writer(snapshot);
  StatsReport report;
  report.processes.emplace_back().now = base::Reader(space).read<stats::Snapshot>().value();
  report.compareWith({});
  return report;
}

std::string withSingleSpaces(std::string text) {
  text.erase(std::unique(text.begin(), text.end(), [](char a, char b) { return a == ' ' && b == ' '; }), text.end());
  return text;
}

TEST_CASE("the table shows checksum failures, and a peer with a suspect rail first") {
  const std::string table = withSingleSpaces(base::join(tabulate(reportOfFaultyRails()), "\n"));
  CHECK_THAT(table, Contains("failovers corrupt") && Contains("0 0 71 -\n") && Contains("0 0 17 - -\n"));
  CHECK_THAT(table, Contains("first -> far suspect - 0 B 0 0 13 -\n") && Contains("lan -> far standby"));
  CHECK(table.find("faulty") < table.find("sound"));
}

TEST_CASE("JSON has the checksum failures of devices, peers and rails") {
  const std::string json = toJson(reportOfFaultyRails(), true);
  for (const int count : {71, 17, 13}) CHECK_THAT(json, Contains(base::format(R"("checksum_failures":{})", count)));
  CHECK_THAT(json, Contains(R"("state":"standby")") && Contains(R"("state":"suspect")"));
}

TEST_CASE("for Prometheus, a standby rail is up and a suspect one is not") {
  const std::string text = toPrometheus(reportOfFaultyRails());
  const auto sample = [&](std::string_view metric, std::string_view label) -> std::string {
    for (const std::string_view line : base::split(text, '\n')) {
      if (line.starts_with(base::format("weft_{}{{", metric)) && line.find(label) != std::string_view::npos) {
        return std::string(line.substr(line.rfind(' ') + 1));
      }
    }
    return "none";
  };
  const auto states = [&](std::string_view nic) {
    return sample("rail_up", nic) + sample("rail_standby", nic) + sample("rail_suspect", nic);
  };
  CHECK(states("second") == "100");
  CHECK(states("lan") == "110");
  CHECK(states("first") == "001");
  CHECK(sample("rail_checksum_failures_total", "first") == "13");
  CHECK(sample("device_checksum_failures_total", "") == "71");
}

}  // namespace
}  // namespace weft::cli
