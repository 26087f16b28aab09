#pragma once

#include "base/settings.h"
#include "cli/doctor/report.h"
#include "gpu/driver.h"

namespace weft::cli {

// Whether a job could use GIN and host RMA on the calling thread's GPU. `driver` is null if there is none.
void examineOneSided(const base::Environment& environment, const base::Settings& settings, gpu::Driver* driver,
                     DoctorReport& report);

}  // namespace weft::cli
