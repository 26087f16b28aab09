// weft stats --listen: serves the counters to Prometheus.
#pragma once

#include "base/host_port.h"
#include "weft/status.h"

namespace weft::cli {

// Returns at SIGTERM or SIGINT.
Result<void> serveMetrics(const base::HostPort& address);

}  // namespace weft::cli
