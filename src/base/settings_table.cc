// Every setting, and how its value is parsed.
#include <array>
#include <charconv>
#include <cstdint>
#include <limits>

#include "base/settings.h"
#include "base/text.h"

namespace weft::base {
namespace {

bool isAuto(std::string_view text) { return lowercase(text) == "auto"; }

bool parseProtocol(std::string_view text, Settings& settings) {
  for (const Protocol protocol : {Protocol::Rdma, Protocol::SendRecv}) {
    if (lowercase(text) == nameOf(protocol)) settings.protocol = protocol;
  }
  return settings.protocol || isAuto(text);
}

template <std::string Settings::*Member, size_t LongestText = SIZE_MAX>
bool parseText(std::string_view text, Settings& settings) {
  settings.*Member = text;
  return text.size() <= LongestText;
}

bool parseWorkers(std::string_view text, Settings& settings) {
  if (const Result<uint64_t> count = parseCount(text, 0, kMaxWorkersSetting)) settings.workers = *count;
  if (parseSwitch(text) == false) settings.workers = 0;
  return settings.workers || isAuto(text);
}

bool parsePacking(std::string_view text, Settings& settings) {
  const std::optional<bool> isOn = parseSwitch(text);
  if (isOn == false) settings.packing = Packing::Off;
  if (lowercase(text) == "always") settings.packing = Packing::Always;
  return isOn.has_value() || settings.packing == Packing::Always || isAuto(text);
}

bool parseOneSided(std::string_view text, Settings& settings) {
  settings.oneSided = parseSwitch(text);
  return settings.oneSided || isAuto(text);
}

bool parsePeerTimeout(std::string_view text, Settings& settings) {
  const bool never = lowercase(text) == "never" || parseSwitch(text) == false;
  const Result<Duration> timeout = parseDuration(never ? "0" : text, Duration(0), Duration(1e9));
  // Rounding down could turn a very short timeout into "never".
  if (timeout) settings.peerTimeout = std::chrono::ceil<std::chrono::nanoseconds>(*timeout);
  return timeout.has_value();
}

bool parseCollNet(std::string_view text, Settings& settings) {
  const std::string word = lowercase(text);
  const std::optional<bool> isOn = parseSwitch(text);
  if (word == "embedded") settings.collNet = CollNetMode::Embedded;
  if (isOn == false) settings.collNet = CollNetMode::Off;
  settings.asksForAggregators = word == "aggregators" || word == "aggregator";
  return isOn.has_value() || settings.asksForAggregators || word == "embedded" || word == "auto";
}

Result<std::vector<HostPort>> aggregatorsIn(std::string_view text) {
  auto all = HostPort::parseList(text, kAggregatorPort, kMaxAggregators);
  if (all && all->empty() && !text.empty()) return failure(Status::InvalidArgument, inQuotes(text) + " names no host");
  return all;
}

bool parseAggregators(std::string_view text, Settings& settings) {
  const Result<std::vector<HostPort>> all = aggregatorsIn(text);
  if (all) settings.aggregators = *all;
  return all.has_value();
}

constexpr std::array kOwnSpecs{
    SettingSpec{
        .name = "WEFT_PROTOCOL",
        .alias = "OFI_NCCL_PROTOCOL",
        .type = "choice",
        .defaultValue = "auto",
        .validValues = "rdma, sendrecv or auto",
        .help =
            "How large messages travel. rdma stripes them over all NICs, and sendrecv sends each on one. Neither name "
            "means RDMA hardware: on tcp, both use plain TCP. auto is rdma wherever the provider can do it.",
        .parse = parseProtocol,
    },
    SettingSpec{
        .name = "WEFT_NICS",
        .type = "list",
        .defaultValue = "",
        .validValues = "name prefixes, patterns such as eth[0-3], or subnets; a leading ^ excludes, a leading = "
                       "matches whole names",
        .help = "The NICs to use, on any provider. It overrides NCCL_SOCKET_IFNAME. Unset, Weft takes the fastest.",
        .parse = parseText<&Settings::nics>,
    },
    SettingSpec{
        .name = "WEFT_WORKERS",
        .type = "integer",
        .defaultValue = "auto",
        .validValues = "0 to 16, or auto",
        .help = "Threads per device that copy bulk data, on tcp only. auto follows this rank's share of the CPUs. "
                "sendrecv uses at most one, and none under auto.",
        .parse = parseWorkers,
    },
    SettingSpec{
        .name = "WEFT_PACKING",
        .type = "choice",
        .defaultValue = "auto",
        .validValues = "auto, off or always",
        .help = "Packs the floats that this rank sends, without loss, on tcp with the rdma protocol. auto does so "
                "while the link and not the CPU is the limit.",
        .parse = parsePacking,
    },
    SettingSpec{
        .name = "WEFT_ONE_SIDED",
        .type = "choice",
        .defaultValue = "auto",
        .validValues = "on, off or auto",
        .help = "Offers NCCL GIN and host RMA. auto does so only under NCCL 2.28, where that changes no other job.",
        .parse = parseOneSided,
    },
    SettingSpec{
        .name = "WEFT_PEER_TIMEOUT",
        .type = "seconds",
        .defaultValue = "60",
        .validValues = "seconds, or such a time as 30s or 5m, up to 1000000000 seconds; 0 means never",
        .help = "How long a peer may be unreachable or silent before its requests fail. A stopped process is silent, "
                "so use 0 under a debugger.",
        .parse = parsePeerTimeout,
    },
    SettingSpec{
        .name = "WEFT_COLLNET",
        .type = "choice",
        .defaultValue = "auto",
        .validValues = "aggregators, embedded, off or auto",
        .help = "Who reduces, once NCCL_COLLNET_ENABLE=1: the aggregators, the ranks themselves (embedded), or nobody. "
                "auto takes the aggregators if any are named. If not, it is embedded, or off where GPUDirect is on.",
        .parse = parseCollNet,
    },
    SettingSpec{
        .name = "WEFT_AGGREGATORS",
        .type = "list",
        .defaultValue = "",
        .validValues = "up to 1024 of HOST, HOST:PORT, [IPV6]:PORT or node[2-4]:PORT",
        .help = "Where `weft aggregator` listens. The default port is 7500.",
        .parse = parseAggregators,
        .findBadEntry = [](std::string_view text) { return aggregatorsIn(text).error().message; },
    },
    SettingSpec{
        .name = "WEFT_TOKEN",
        .type = "text",
        .defaultValue = "",
        .validValues = "up to 1024 bytes",
        .help = "The secret that ranks and aggregators share.",
        .parse = parseText<&Settings::token, kMaxTokenBytes>,
        .secret = true,
    },
    SettingSpec{
        .name = "WEFT_TOKEN_FILE",
        .type = "path",
        .defaultValue = "",
        .validValues = "a readable file",
        .help = "A file that holds the token. It is read only if WEFT_TOKEN is unset.",
        .parse = parseText<&Settings::tokenFile>,
    },
};

// The OFI_NCCL_ settings follow. Each accepts what aws-ofi-nccl accepts, so that its job scripts run unchanged.

constexpr int64_t kAnyInteger = std::numeric_limits<int64_t>::max();
constexpr std::string_view kBoolean = "true, false, on, off or an integer";

// Decimal or hexadecimal.
std::optional<int64_t> parseInteger(std::string_view text, int64_t lowest, int64_t highest) {
  const bool isHex = lowercase(text).starts_with("0x");
  text.remove_prefix(isHex ? 2 : text.starts_with('+') ? 1 : 0);
  int64_t number = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number, isHex ? 16 : 10);
  if (error == std::errc() && stop == end && number >= (isHex ? 0 : lowest) && number <= highest) return number;
  return std::nullopt;
}

template <auto Member>
bool parseCompatSwitch(std::string_view text, Settings& settings) {
  const std::optional<int64_t> number = parseInteger(text, -kAnyInteger, kAnyInteger);
  const std::optional<bool> isOn = number ? std::optional(*number != 0) : parseSwitch(text);
  if (isOn.has_value()) settings.compat.*Member = *isOn;
  return isOn.has_value() || isAuto(text);
}

template <auto Member, int64_t Highest = kAnyInteger>
bool parseCompatCount(std::string_view text, Settings& settings) {
  const std::optional<int64_t> number = parseInteger(text, 0, Highest);
  if (number && *number > 0) settings.compat.*Member = static_cast<size_t>(*number);
  return number || isAuto(text);
}

bool parseExcludeTcpIf(std::string_view text, Settings& settings) {
  const std::vector<std::string_view> names = splitList(text);
  settings.compat.excludeTcpIf = join(std::vector<std::string>(names.begin(), names.end()), ",");
  return true;
}

bool parseNetLatency(std::string_view text, Settings& settings) {
  constexpr Duration kMicrosecond = std::chrono::microseconds(1);
  const bool isNegative = text.starts_with('-');  // from -1 up to 0 means auto
  const Result<Duration> latency = parseDuration(text.substr(isNegative ? 1 : 0), Duration(0),
                                                 isNegative ? kMicrosecond : Duration(1), kMicrosecond);
  if (latency && !isNegative) settings.compat.netLatency = static_cast<float>(*latency / kMicrosecond);
  return latency || isAuto(text);
}

bool parseEagerMaxSize(std::string_view text, Settings& settings) {
  if (const std::optional<int64_t> bytes = parseInteger(text, -1, kAnyInteger)) {
    settings.compat.eagerMaxSize = *bytes < 0 ? 0 : static_cast<size_t>(*bytes);
  } else if (const Result<size_t> size = parseSize(text, 0, SIZE_MAX)) {
    settings.compat.eagerMaxSize = *size;
  }
  return settings.compat.eagerMaxSize || isAuto(text);
}

constexpr std::array kCompatSpecs{
    SettingSpec{
        .name = "OFI_NCCL_USE_IPV6_TCP",
        .type = "boolean",
        .defaultValue = "auto",
        .validValues = kBoolean,
        .help = "false keeps tcp to IPv4. Otherwise IPv6 is used where IPv4 does not reach the peer, or "
                "NCCL_SOCKET_FAMILY asks for it.",
        .parse = parseCompatSwitch<&CompatSettings::useIpv6Tcp>,
    },
    SettingSpec{
        .name = "OFI_NCCL_EXCLUDE_TCP_IF",
        .type = "list",
        .defaultValue = "",
        .validValues = "whole interface names",
        .help = "Interfaces that tcp must not use. Loopback and container bridges are a last resort even if they are "
                "not listed.",
        .parse = parseExcludeTcpIf,
    },
    SettingSpec{
        .name = "OFI_NCCL_NIC_DUP_CONNS",
        .type = "integer",
        .defaultValue = "auto",
        .validValues = "1 to 64; 0 or auto",
        .help = "How many times NCCL is shown each device. auto is 4 on p3dn and otherwise 1.",
        .parse = parseCompatCount<&CompatSettings::nicDupConns, 64>,
    },
    SettingSpec{
        .name = "OFI_NCCL_CUDA_FLUSH_ENABLE",
        .type = "boolean",
        .defaultValue = "false",
        .validValues = kBoolean,
        .help = "Flushes a receive into GPU memory by CUDA's own call, not by a read.",
        .parse = parseCompatSwitch<&CompatSettings::cudaFlushEnable>,
    },
    SettingSpec{
        .name = "OFI_NCCL_GDR_FLUSH_DISABLE",
        .type = "boolean",
        .defaultValue = "false",
        .validValues = kBoolean,
        .help = "Skips the flush of a receive into GPU memory. Safe only where the hardware needs none.",
        .parse = parseCompatSwitch<&CompatSettings::gdrFlushDisable>,
    },
    SettingSpec{
        .name = "OFI_NCCL_DISABLE_DMABUF",
        .type = "boolean",
        .defaultValue = "false",
        .validValues = kBoolean,
        .help = "Never registers GPU memory through dma-buf.",
        .parse = parseCompatSwitch<&CompatSettings::disableDmabuf>,
    },
    SettingSpec{
        .name = "OFI_NCCL_MR_CACHE_DISABLE",
        .type = "boolean",
        .defaultValue = "false",
        .validValues = kBoolean,
        .help = "Registers memory anew for every call, even if it is registered already.",
        .parse = parseCompatSwitch<&CompatSettings::mrCacheDisable>,
    },
    SettingSpec{
        .name = "OFI_NCCL_NET_LATENCY",
        .type = "microseconds",
        .defaultValue = "auto",
        .validValues = "microseconds, or such a time as 75us, up to 1s; -1 or auto",
        .help = "The latency that NCCL's cost model is told. auto is 0, except on AWS.",
        .parse = parseNetLatency,
    },
    SettingSpec{
        .name = "OFI_NCCL_FORCE_NUM_RAILS",
        .type = "integer",
        .defaultValue = "auto",
        .validValues = "a positive number; 0 or auto",
        .help = "The NICs per device under rdma. A larger group is cut into devices of that many; a smaller one stays "
                "as it is, since peers need not agree.",
        .parse = parseCompatCount<&CompatSettings::forceNumRails>,
    },
    SettingSpec{
        .name = "OFI_NCCL_EAGER_MAX_SIZE",
        .type = "bytes",
        .defaultValue = "auto",
        .validValues = "a size such as 8192 or 64K; -1 for none; or auto",
        .help = "The largest message that is sent without waiting for its receiver, up to 64 KiB, which is auto.",
        .parse = parseEagerMaxSize,
    },
};

}  // namespace

std::span<const SettingSpec> ownSettingSpecs() { return kOwnSpecs; }
std::span<const SettingSpec> compatSettingSpecs() { return kCompatSpecs; }

}  // namespace weft::base
