// The WEFT_ settings.
#include <array>

#include "base/settings.h"
#include "base/settings_parse.h"
#include "base/text.h"

namespace weft::base {
namespace {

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
        .validValues = "name prefixes separated by commas; a leading ^ excludes, a leading = matches whole names",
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

}  // namespace

std::span<const SettingSpec> ownSettingSpecs() { return kOwnSpecs; }

}  // namespace weft::base
