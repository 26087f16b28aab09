// Every setting, and how its value is parsed.
#include <array>
#include <charconv>
#include <cstdint>
#include <limits>

#include "base/settings.h"
#include "base/text.h"

namespace weft::base {
namespace {

// `radix` is one integer, or nothing for decimal.
template <class Number, class... Radix>
std::optional<Number> parseNumber(std::string_view text, Number lowest, Number highest, Radix... radix) {
  Number number{};
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number, radix...);
  if (error == std::errc() && stop == end && number >= lowest && number <= highest) return number;
  return std::nullopt;
}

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
  settings.workers = parseNumber<size_t>(text, 0, kMaxWorkersSetting);
  return settings.workers || isAuto(text);
}

bool parsePeerTimeout(std::string_view text, Settings& settings) {
  const std::optional<double> seconds = parseNumber(text, 0.0, 1e9);
  if (!seconds) return false;
  // Rounding down could turn a very short timeout into "never".
  settings.peerTimeout = std::chrono::ceil<std::chrono::nanoseconds>(std::chrono::duration<double>(*seconds));
  return true;
}

bool parseCollNet(std::string_view text, Settings& settings) {
  if (lowercase(text) == "embedded") settings.collNet = CollNetMode::Embedded;
  if (lowercase(text) == "off") settings.collNet = CollNetMode::Off;
  return settings.collNet != CollNetMode::Auto || isAuto(text);
}

bool parseAggregators(std::string_view text, Settings& settings) {
  for (const std::string_view item : split(text, ',')) {
    const Result<HostPort> address = HostPort::parse(item);
    if (!address || settings.aggregators.size() == kMaxAggregators) return false;
    settings.aggregators.push_back(*address);
  }
  return text.empty() || !settings.aggregators.empty();
}

constexpr std::array kOwnSpecs{
    SettingSpec{
        .name = "WEFT_PROTOCOL",
        .alias = "OFI_NCCL_PROTOCOL",
        .type = "choice",
        .defaultValue = "auto",
        .validValues = "rdma, sendrecv or auto",
        .help = "How large messages travel. rdma stripes writes over all rails and survives the loss of one; sendrecv "
                "uses tagged messages on one NIC. auto is rdma wherever the provider has writes.",
        .parse = parseProtocol,
    },
    SettingSpec{
        .name = "WEFT_NICS",
        .type = "list",
        .defaultValue = "",
        .validValues =
            "name prefixes or subnets, separated by commas; a leading ^ excludes, a leading = matches whole names",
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
        .name = "WEFT_PEER_TIMEOUT",
        .type = "seconds",
        .defaultValue = "60",
        .validValues = "0 to 1000000000 seconds, fractions allowed; 0 means never",
        .help = "How long a peer may be unreachable or silent before its requests fail. A stopped process is silent, "
                "so use 0 under a debugger.",
        .parse = parsePeerTimeout,
    },
    SettingSpec{
        .name = "WEFT_COLLNET",
        .type = "choice",
        .defaultValue = "auto",
        .validValues = "embedded, off or auto",
        .help = "Who reduces, once NCCL_COLLNET_ENABLE=1. auto is the aggregators if there are any, and otherwise the "
                "ranks themselves, unless a device takes GPU memory. embedded is always the ranks. off declines.",
        .parse = parseCollNet,
    },
    SettingSpec{
        .name = "WEFT_AGGREGATORS",
        .type = "list",
        .defaultValue = "",
        .validValues = "up to 1024 of HOST:PORT or [IPV6]:PORT, separated by commas",
        .help = "Where `weft aggregator` listens.",
        .parse = parseAggregators,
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
constexpr std::string_view kBoolean = "true, false or an integer";

// Decimal or hexadecimal.
std::optional<int64_t> parseInteger(std::string_view text, int64_t lowest, int64_t highest) {
  if (lowercase(text).starts_with("0x")) return parseNumber<int64_t>(text.substr(2), 0, highest, 16);
  return parseNumber(text.substr(text.starts_with('+') ? 1 : 0), lowest, highest);
}

template <auto Member>
bool parseSwitch(std::string_view text, Settings& settings) {
  const std::string word = lowercase(text);
  const std::optional<int64_t> number = parseInteger(text, -kAnyInteger, kAnyInteger);
  if (!number && word != "true" && word != "false") return isAuto(text);
  settings.compat.*Member = number ? *number != 0 : word == "true";
  return true;
}

template <auto Member, int64_t Highest = kAnyInteger>
bool parseCount(std::string_view text, Settings& settings) {
  const std::optional<int64_t> number = parseInteger(text, 0, Highest);
  if (number && *number > 0) settings.compat.*Member = static_cast<size_t>(*number);
  return number || isAuto(text);
}

bool parseExcludeTcpIf(std::string_view text, Settings& settings) {
  settings.compat.excludeTcpIf = text;
  return true;
}

bool parseNetLatency(std::string_view text, Settings& settings) {
  const std::optional<float> microseconds = parseNumber(text, -1.0F, 1e6F);
  if (microseconds && *microseconds >= 0) settings.compat.netLatency = microseconds;
  return microseconds || isAuto(text);
}

bool parseEagerMaxSize(std::string_view text, Settings& settings) {
  const std::optional<int64_t> bytes = parseInteger(text, -1, kAnyInteger);
  if (bytes) settings.compat.eagerMaxSize = *bytes < 0 ? 0 : static_cast<size_t>(*bytes);
  return bytes || isAuto(text);
}

constexpr std::array kCompatSpecs{
    SettingSpec{
        .name = "OFI_NCCL_USE_IPV6_TCP",
        .type = "boolean",
        .defaultValue = "auto",
        .validValues = kBoolean,
        .help = "false keeps tcp to IPv4. Otherwise IPv6 is used where IPv4 does not reach the peer, or "
                "NCCL_SOCKET_FAMILY asks for it.",
        .parse = parseSwitch<&CompatSettings::useIpv6Tcp>,
    },
    SettingSpec{
        .name = "OFI_NCCL_EXCLUDE_TCP_IF",
        .type = "list",
        .defaultValue = "",
        .validValues = "whole interface names separated by commas",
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
        .parse = parseCount<&CompatSettings::nicDupConns, 64>,
    },
    SettingSpec{
        .name = "OFI_NCCL_CUDA_FLUSH_ENABLE",
        .type = "boolean",
        .defaultValue = "false",
        .validValues = kBoolean,
        .help = "Flushes a receive into GPU memory by CUDA's own call, not by a read.",
        .parse = parseSwitch<&CompatSettings::cudaFlushEnable>,
    },
    SettingSpec{
        .name = "OFI_NCCL_GDR_FLUSH_DISABLE",
        .type = "boolean",
        .defaultValue = "false",
        .validValues = kBoolean,
        .help = "Skips the flush of a receive into GPU memory. Safe only where the hardware needs none.",
        .parse = parseSwitch<&CompatSettings::gdrFlushDisable>,
    },
    SettingSpec{
        .name = "OFI_NCCL_DISABLE_DMABUF",
        .type = "boolean",
        .defaultValue = "false",
        .validValues = kBoolean,
        .help = "Never registers GPU memory through dma-buf.",
        .parse = parseSwitch<&CompatSettings::disableDmabuf>,
    },
    SettingSpec{
        .name = "OFI_NCCL_MR_CACHE_DISABLE",
        .type = "boolean",
        .defaultValue = "false",
        .validValues = kBoolean,
        .help = "Registers memory anew for every call, even if it is registered already.",
        .parse = parseSwitch<&CompatSettings::mrCacheDisable>,
    },
    SettingSpec{
        .name = "OFI_NCCL_NET_LATENCY",
        .type = "microseconds",
        .defaultValue = "auto",
        .validValues = "0 to 1000000 microseconds, fractions allowed; -1 or auto",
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
        .parse = parseCount<&CompatSettings::forceNumRails>,
    },
    SettingSpec{
        .name = "OFI_NCCL_EAGER_MAX_SIZE",
        .type = "bytes",
        .defaultValue = "auto",
        .validValues = "a number of bytes; -1 for none; or auto",
        .help = "The largest message that is sent without waiting for its receiver, up to 64 KiB, which is auto.",
        .parse = parseEagerMaxSize,
    },
};

}  // namespace

std::span<const SettingSpec> ownSettingSpecs() { return kOwnSpecs; }
std::span<const SettingSpec> compatSettingSpecs() { return kCompatSpecs; }

}  // namespace weft::base
