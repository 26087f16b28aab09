// How NCCL would see this environment.
#pragma once

#include "base/environment.h"
#include "cli/doctor/report.h"

namespace weft::cli {

// Searches for a plugin as NCCL does, and checks that Weft's loads. Call it before any plugin has been loaded.
void examineLoading(const base::Environment& environment, DoctorReport& report);

}  // namespace weft::cli
