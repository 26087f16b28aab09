// The OFI_NCCL_ settings. Each accepts the values that aws-ofi-nccl accepts, so that its job scripts run unchanged.
#include <array>
#include <cstdint>
#include <limits>

#include "base/settings.h"
#include "base/settings_parse.h"
#include "base/text.h"

namespace weft::base {
namespace {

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
        .help = "false keeps tcp to IPv4. Otherwise IPv6 is used where an interface has no IPv4 address, or "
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

std::span<const SettingSpec> compatSettingSpecs() { return kCompatSpecs; }

}  // namespace weft::base
