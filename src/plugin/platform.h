// Defaults for each AWS instance type. The user's settings override them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/environment.h"
#include "base/settings.h"
#include "topo/nccl_xml.h"

namespace weft::plugin {

// Which NCCL variables Weft sets. Each level includes those before it.
enum class Tuning : uint8_t {
  None,
  Buffers,    // larger buffers, to cover EFA's round trip
  NvSwitch,   // larger chunks for NVLS, and no flush, which Hopper and later do not need
  OneDevice,  // one device per GPU, though the neighbouring GPU's device is just as near
};

struct Platform {
  std::string_view instancePrefix{};
  float latencyMicroseconds = 0;
  Tuning tuning = Tuning::None;
  bool prefersSendRecv = false;  // its NICs only emulate writes
  size_t deviceCopies = 1;
  topo::RootBuses rootBuses = topo::RootBuses::AsShown;
  bool ordersWrites = false;  // see ofi::Hints::efaOrdersWrites
};

// From the firmware's tables, as in "p5.48xlarge". Empty if there is none.
std::string readProductName();

// The defaults for this instance type on EFA. On any other provider, a Platform that changes nothing.
Platform platformFor(std::string_view productName, std::string_view provider);

// Fills in what is unset.
base::Settings withDefaults(base::Settings settings, const Platform& platform);
// The platform's variables for NCCL that are unset.
base::Environment missingVariables(const Platform& platform, const base::Environment& environment);

}  // namespace weft::plugin
