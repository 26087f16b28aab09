// The only file that compiles nlohmann-json, which is slow to compile.
#include "cli/json.h"

#include <nlohmann/json.hpp>

#include "config.h"

namespace weft::cli {
namespace {

using Json = nlohmann::ordered_json;

// Paths and device names need not be valid UTF-8.
std::string dump(const Json& document) { return document.dump(2, ' ', false, Json::error_handler_t::replace); }

Json describe(const BenchReport::Plugin& plugin) {
  const DeviceInfo& device = plugin.device;
  return {{"name", plugin.info.name},
          {"path", plugin.info.path},
          {"abi", plugin.info.abiVersion},
          {"device", {{"index", device.index}, {"name", device.name}, {"speed_gbit_s", device.speedMbps / 1000.0}}}};
}

Json describe(const BenchRow& row) {
  return {{"bytes", row.bytes},
          {"plugin", row.plugin},
          {"latency_us", row.latencyUs.median},
          {"bandwidth_gbit_s", row.bandwidthGbit.median},
          {"latency_ratio", row.latencyUs.ratio},
          {"bandwidth_ratio", row.bandwidthGbit.ratio},
          {"latency_us_samples", row.latencyUs.samples},
          {"bandwidth_gbit_s_samples", row.bandwidthGbit.samples}};
}

template <class Item>
Json describeEach(const std::vector<Item>& items) {
  Json list = Json::array();
  for (const Item& item : items) list.push_back(describe(item));
  return list;
}

}  // namespace

std::string toJson(const BenchReport& report) {
  return dump({{"weft_version", PACKAGE_VERSION},
               {"operation", "send"},
               {"ranks", report.hosts.size()},
               {"pairs", report.hosts.size() / 2},
               {"hosts", report.hosts},
               {"in_flight", report.options.inFlight},
               {"time_s", report.options.time.count()},
               {"repetitions", report.options.repetitions},
               {"plugins", describeEach(report.plugins)},
               {"results", describeEach(report.rows)}});
}

}  // namespace weft::cli
