// Problems that do not keep the plugin from starting, but will slow or break a job.
#pragma once

#include "base/environment.h"
#include "cli/doctor/report.h"

namespace weft::cli {

void examineSettings(const base::Environment& environment, DoctorReport& report);

// `overSockets` says whether the chosen provider moves bytes through the kernel's TCP.
void examineLimits(bool overSockets, DoctorReport& report);
// These two need the report's devices.
void examineNics(bool overSockets, DoctorReport& report);
void examineHeaders(DoctorReport& report);

}  // namespace weft::cli
