#include "plugin/platform.h"

#include <algorithm>
#include <array>

#include "base/file.h"
#include "base/text.h"

namespace weft::plugin {
namespace {

constexpr auto kHiddenSwitches = topo::RootBuses::AreSwitches;

// clang-format off
// The first match counts.
constexpr std::array kPlatforms = {
    //       instance   latency  tuning             sendrecv, copies
    Platform{"p3dn.",       150, Tuning::None,      true, 4},
    Platform{"p4d",          75, Tuning::Buffers,   true, 1, kHiddenSwitches},
    Platform{"p5.4xlarge",   75, Tuning::None,      true},
    Platform{"p5.",          75, Tuning::NvSwitch,  false},
    Platform{"p5e.",         75, Tuning::NvSwitch,  false},
    Platform{"p5en.",        35, Tuning::OneDevice, false, 1, topo::RootBuses::AsShown, /*ordersWrites=*/true},
    Platform{"p6-b200.",     35, Tuning::OneDevice, false},
    Platform{"p6",           35, Tuning::NvSwitch,  false},
    Platform{"g5.48xlarge",  75, Tuning::None,      true},
    Platform{"g7e.8xlarge",  35, Tuning::Buffers,   true},
    Platform{"g7e.",         35, Tuning::Buffers,   false},
    Platform{"",             75, Tuning::None,      false},
};
// clang-format on

struct TunedVariable {
  Tuning from;
  std::string_view name;
  std::string_view value;
};

constexpr std::array kTunedVariables = {
    TunedVariable{Tuning::Buffers, "NCCL_BUFFSIZE", "8388608"},
    TunedVariable{Tuning::Buffers, "NCCL_P2P_NET_CHUNKSIZE", "524288"},
    TunedVariable{Tuning::NvSwitch, "NCCL_NVLS_CHUNKSIZE", "524288"},
    TunedVariable{Tuning::NvSwitch, "NCCL_NVLSTREE_MAX_CHUNKSIZE", "524288"},
    TunedVariable{Tuning::NvSwitch, "NCCL_NET_FORCE_FLUSH", "0"},
    TunedVariable{Tuning::OneDevice, "NCCL_NETDEVS_POLICY", "max:1"},
};

}  // namespace

std::string readProductName() { return std::string(base::trim(base::readFile("/sys/class/dmi/id/product_name"))); }

Platform platformFor(std::string_view productName, std::string_view provider) {
  if (!provider.starts_with("efa")) return {};
  return *std::find_if(kPlatforms.begin(), kPlatforms.end(),
                       [&](const Platform& platform) { return productName.starts_with(platform.instancePrefix); });
}

base::Settings withDefaults(base::Settings settings, const Platform& platform) {
  if (!settings.protocol && platform.prefersSendRecv) settings.protocol = base::Protocol::SendRecv;
  if (!settings.compat.netLatency) settings.compat.netLatency = platform.latencyMicroseconds;
  if (!settings.compat.nicDupConns) settings.compat.nicDupConns = platform.deviceCopies;
  return settings;
}

base::Environment missingVariables(const Platform& platform, const base::Environment& environment) {
  base::Environment missing;
  for (const auto& [from, name, value] : kTunedVariables) {
    if (platform.tuning >= from && base::lookUp(environment, name).empty()) missing.emplace(name, value);
  }
  return missing;
}

}  // namespace weft::plugin
