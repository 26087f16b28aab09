#include <catch2/catch.hpp>
#include <fstream>

#include "base/settings.h"
#include "base/text.h"

namespace weft::base {
namespace {

using namespace std::chrono_literals;
using Catch::Contains;

Settings valid(const Environment& environment) {
  const Result<Settings> settings = readSettings(environment);
  REQUIRE(settings);
  return *settings;
}

std::string complaint(const Environment& environment) {
  const Result<Settings> settings = readSettings(environment);
  REQUIRE(!settings);
  CHECK(settings.error().status == Status::InvalidUsage);
  return settings.error().message;
}

std::string asCode(std::string_view name) { return name.empty() ? "" : base::format("`{}`", name); }

TEST_CASE("unset and empty settings take their defaults") {
  Environment empty;
  for (const SettingSpec& spec : settingSpecs()) empty.emplace(spec.name, " \t");
  for (const Settings& settings : {valid({}), valid(empty)}) {
    CHECK(!settings.protocol);
    CHECK(settings.nics.empty());
    CHECK(!settings.workers);
    CHECK(settings.peerTimeout == 60s);
  }
}

TEST_CASE("letter case and surrounding spaces do not matter") {
  const Settings settings = valid({{"WEFT_PROTOCOL", " SendRecv "},
                                   {"WEFT_NICS", " =eth0,eth1\n"},
                                   {"WEFT_WORKERS", " 16"},
                                   {"WEFT_PEER_TIMEOUT", "2.5 "}});
  CHECK(settings.protocol == Protocol::SendRecv);
  CHECK(settings.nics == "=eth0,eth1");
  CHECK(settings.workers == 16U);
  CHECK(settings.peerTimeout == 2500ms);
  CHECK(!valid({{"WEFT_WORKERS", "AUTO"}}).workers);
  CHECK(valid({{"WEFT_PACKING", "0"}}).packing == Packing::Off);
  CHECK(valid({{"WEFT_PACKING", "On"}}).packing == Packing::Auto);
  CHECK(valid({{"WEFT_PACKING", "Always"}}).packing == Packing::Always);
}

TEST_CASE("values are understood as people type them") {
  for (const char* text : {"300", "\"300\"", "300s", "5m", "5 MIN"})
    CHECK(valid({{"WEFT_PEER_TIMEOUT", text}}).peerTimeout == 300s);
  for (const char* text : {"never", "off", "0s"}) CHECK(valid({{"WEFT_PEER_TIMEOUT", text}}).peerTimeout == 0s);
  for (const char* text : {"aggregators", "On", "1", "'auto'", "\"\""})
    CHECK(valid({{"WEFT_COLLNET", text}}).collNet == CollNetMode::Auto);
  for (const char* text : {"off", "0", "False", "no"})
    CHECK(valid({{"WEFT_COLLNET", text}}).collNet == CollNetMode::Off);
  CHECK(valid({{"WEFT_AGGREGATORS", "node[2-4] other:1"}}).aggregators.at(2).text() == "node4:7500");
  CHECK(valid({{"OFI_NCCL_EAGER_MAX_SIZE", "64K"}}).compat.eagerMaxSize == 65536U);
  CHECK(valid({{"OFI_NCCL_NET_LATENCY", "0.1ms"}}).compat.netLatency == 100.0F);
  CHECK(valid({{"OFI_NCCL_DISABLE_DMABUF", "on"}}).compat.disableDmabuf);
  CHECK(valid({{"OFI_NCCL_EXCLUDE_TCP_IF", "'lo docker0'"}}).compat.excludeTcpIf == "lo,docker0");
  CHECK(complaint({{"WEFT_AGGREGATORS", "a:1,b:x,c:1"}}) ==
        "WEFT_AGGREGATORS is not valid: the port in 'b:x' is not a number from 1 to 65535.");
  CHECK_THAT(complaint({{"WEFT_AGGREGATORS", ","}}), Contains("names no host"));
}

TEST_CASE("a value that can hardly be meant gets a warning") {
  const auto doubts = [](const Environment& environment) {
    return join(doubtfulSettings(environment, valid(environment)));
  };
  const auto ports = [&](const char* low, const char* high) {
    return doubts({{"FI_TCP_PORT_LOW_RANGE", low}, {"FI_TCP_PORT_HIGH_RANGE", high}});
  };
  CHECK_THAT(doubts({{"WEFT_PEER_TIMEOUT", "0.001"}}), Contains("0.001 is so short"));
  CHECK_THAT(doubts({{"WEFT_PEER_TIMEOUT", "60000"}}), Contains("17 hours"));
  for (const char* text : {"", "0", "1", "1800", "12h"}) CHECK(doubts({{"WEFT_PEER_TIMEOUT", text}}).empty());
  CHECK_THAT(doubts({{"WEFT_COLLNET", "aggregators"}}), Contains("Set WEFT_AGGREGATORS"));
  CHECK(doubts({{"WEFT_COLLNET", "aggregators"}, {"WEFT_AGGREGATORS", "a"}}).empty());
  CHECK(ports("50000", "51000").empty());
  for (const char* name : {"FI_TCP_PORT_RANGE", "FI_TCP_PORT_LOW", "FI_TCP_LOW_RANGE", "fi_tcp_port_low_range"})
    CHECK_THAT(doubts({{name, "50000"}}), Contains(name) && Contains("is ignored"));
  CHECK(doubts({{"FI_NET_PORT_LOW_RANGE", "50000"}, {"FI_TCP_IFACE", "eth0"}}).empty());
  CHECK_THAT(ports("51000", "50000"), Contains("other way round"));
  CHECK_THAT(ports("50000", ""), Contains("HIGH_RANGE is not set"));
  CHECK_THAT(ports("", "50000"), Contains("LOW_RANGE is not set"));
  CHECK_THAT(ports("50000", "70000"), Contains("70000 is not a port"));
  for (const char* low : {"50000-51000", "\"50000\"", "050000"}) CHECK_THAT(ports(low, ""), Contains("is not a port"));
}

TEST_CASE("only a timeout of zero means never") {
  CHECK(valid({{"WEFT_PEER_TIMEOUT", "0"}}).peerTimeout == 0s);
  CHECK(valid({{"WEFT_PEER_TIMEOUT", "1e-12"}}).peerTimeout > 0s);
}

TEST_CASE("a malformed value is refused with the valid ones") {
  CHECK(complaint({{"WEFT_PROTOCOL", "udp"}}) == "WEFT_PROTOCOL=udp is not valid: use rdma, sendrecv or auto.");
  for (const char* text : {"-1", "17", "2x", "1.5", "1 2", "18446744073709551617"}) {
    CHECK_THAT(complaint({{"WEFT_WORKERS", text}}), Contains(text) && Contains("0 to 16"));
  }
  for (const char* text : {"-1", "nan", "inf", "1e99", "5x", "1,5"}) {
    CHECK_THAT(complaint({{"WEFT_PEER_TIMEOUT", text}}), Contains(text) && Contains("0 means never"));
  }
  CHECK_THAT(complaint({{"WEFT_PROTOCOL", "x"}, {"WEFT_WORKERS", "y"}}),
             Contains("PROTOCOL=x") && Contains("WORKERS=y"));
}

TEST_CASE("an alias counts only while the setting itself is unset") {
  CHECK(valid({{"OFI_NCCL_PROTOCOL", "SENDRECV"}, {"WEFT_PROTOCOL", ""}}).protocol == Protocol::SendRecv);
  CHECK(valid({{"OFI_NCCL_PROTOCOL", "junk"}, {"WEFT_PROTOCOL", "rdma"}}).protocol == Protocol::Rdma);
  CHECK_THAT(complaint({{"OFI_NCCL_PROTOCOL", "junk"}}), Contains("OFI_NCCL_PROTOCOL=junk"));
}

TEST_CASE("a misspelt name gets a suggestion") {
  const auto warningFor = [](const char* name) { return join(misspeltSettings({{name, "1"}})); };
  CHECK(warningFor("WEFT_PROTOCL") == "WEFT_PROTOCL is not a setting and is ignored. Did you mean WEFT_PROTOCOL?");
  CHECK_THAT(warningFor("WEFT_NIC"), Contains("mean WEFT_NICS?"));
  CHECK_THAT(warningFor("WEFT_TIMEOUT"), Contains("mean WEFT_PEER_TIMEOUT?"));
  CHECK_THAT(warningFor("weft_workers"), Contains("mean WEFT_WORKERS?"));
  CHECK_THAT(warningFor("WEFT_COLOUR_OF_MAGIC"), Contains("The settings are WEFT_PROTOCOL, WEFT_NICS"));
  CHECK(misspeltSettings({{"WEFT_NICS", "lo"}, {"WEFT_EMPTY", ""}, {"WEFTY", "1"}, {"PATH", "/bin"}}).empty());
}

TEST_CASE("aws-ofi-nccl's settings take its spellings") {
  const auto read = [](const std::string& name, const char* text) {
    return valid({{"OFI_NCCL_" + name, text}}).compat;
  };
  for (const char* text : {"1", "TRUE", "2", "-1"}) CHECK(read("DISABLE_DMABUF", text).disableDmabuf);
  for (const char* text : {"0", "False", ""}) CHECK(!read("DISABLE_DMABUF", text).disableDmabuf);
  CHECK(read("CUDA_FLUSH_ENABLE", "1").cudaFlushEnable);
  CHECK(read("GDR_FLUSH_DISABLE", "1").gdrFlushDisable);
  CHECK(read("USE_IPV6_TCP", "0").useIpv6Tcp == false);
  CHECK(!read("USE_IPV6_TCP", "").useIpv6Tcp.has_value());
  CHECK(read("EAGER_MAX_SIZE", "0x2000").eagerMaxSize == 8192U);
  CHECK(!read("FORCE_NUM_RAILS", "0").forceNumRails);
  CHECK(read("EAGER_MAX_SIZE", "-1").eagerMaxSize == 0U);
  CHECK(read("NET_LATENCY", "37.5").netLatency == 37.5F);
  CHECK(read("NET_LATENCY", "0").netLatency == 0.0F);
  CHECK(!read("NET_LATENCY", "-1").netLatency);
  for (const SettingSpec& spec : compatSettingSpecs()) {
    if (spec.type == "list") continue;
    CHECK_THAT(complaint({{std::string(spec.name), "1x"}}), Contains(base::format("{}=1x is not valid", spec.name)));
  }
  CHECK_THAT(complaint({{"OFI_NCCL_NIC_DUP_CONNS", "65"}}), Contains("1 to 64"));
  CHECK_THAT(complaint({{"OFI_NCCL_EAGER_MAX_SIZE", "-2"}}), Contains("-1 for none"));
}

TEST_CASE("its other settings get a remark each and are never refused") {
  const Environment environment{{"OFI_NCCL_RDMA_MIN_POSTED_BOUNCE_BUFFERS", "junk"},
                                {"OFI_NCCL_PROTOCOL", "RDMA"},
                                {"OFI_NCCL_FORCE_NUM_RAILS", "4"},
                                {"OFI_NCCL_CQ_SIZE", ""}};
  CHECK(valid(environment).compat.forceNumRails == 4U);
  CHECK(misspeltSettings(environment).empty());
  CHECK(join(ignoredCompatSettings(environment)) ==
        "OFI_NCCL_RDMA_MIN_POSTED_BOUNCE_BUFFERS has no effect on Weft and is ignored");
}

TEST_CASE("the documentation's table equals the settings table") {
  std::string expected;
  for (const SettingSpec& spec : ownSettingSpecs()) {
    expected += base::format("| {} | {} | {} | {} | {} | {} |\n", asCode(spec.name), spec.type, spec.defaultValue,
                             spec.validValues, spec.help, asCode(spec.alias));
  }
  for (const SettingSpec& spec : compatSettingSpecs()) {
    expected += base::format("| {} | {} | {} | {} | {} |\n", asCode(spec.name), spec.type, spec.defaultValue,
                             spec.validValues, spec.help);
  }
  const std::string thisFile = __FILE__;
  std::ifstream page(thisFile.substr(0, thisFile.rfind("tests/unit/")) + "docs/settings.md");
  REQUIRE(page.is_open());
  std::string documented;
  for (std::string line; std::getline(page, line);) {
    if (line.starts_with("| `WEFT_") || line.starts_with("| `OFI_NCCL_")) documented += line + "\n";
  }
  CHECK(documented == expected);
}

}  // namespace
}  // namespace weft::base
