// Problems that do not keep the plugin from starting, but will slow or break a job.
#pragma once

#include "base/environment.h"
#include "cli/doctor/report.h"
#include "topo/interfaces.h"

namespace weft::cli {

void examineSettings(const base::Environment& environment, DoctorReport& report);

// These need the report's devices.
void examineLimits(DoctorReport& report);
void examineNics(const std::vector<topo::NetInterface>& interfaces, DoctorReport& report);
void examineLibfabric(DoctorReport& report);

}  // namespace weft::cli
