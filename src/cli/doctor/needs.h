// Tries what a job will need besides its NICs.
#pragma once

#include "base/environment.h"
#include "base/settings.h"
#include "cli/doctor/report.h"
#include "host/bootstrap.h"

namespace weft::cli {

// Reads the token, and greets each aggregator with it. `wireConfig` is empty if the plugin cannot start.
void tryCollNet(const base::Environment& environment, const base::Settings& settings, std::string_view wireConfig,
                DoctorReport& report);

// Counts the ports of the user's range that are free on `nic`.
void tryPorts(host::PortRange range, const fabric::Nic& nic, DoctorReport& report);

}  // namespace weft::cli
