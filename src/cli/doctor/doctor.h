// weft doctor: what the plugin would do on this host, in this environment, and what will hurt.
#pragma once

#include "weft/status.h"

namespace weft::cli {

struct DoctorOptions {
  bool json = false;
};

// It fails only if the plugin could not start.
Result<void> run(const DoctorOptions& options);

}  // namespace weft::cli
