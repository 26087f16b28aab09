// Puts a device's counters into the log when the job fails, since those that `weft stats` reads end with the process.
#pragma once

#include "base/fault.h"

namespace weft::p2p {

struct DeviceComms;

// Each of the two logs the counters only the first time, and leaves them out if memory is short.
class LastCounters {
 public:
  explicit LastCounters(const DeviceComms& device) : device_(device) {}

  // As Fault::report. The totals end its warning, and the peers' counters go into INFO lines.
  [[gnu::cold]] Status report(base::Fault& fault);
  // An abort is no error of Weft's, so this logs only INFO lines.
  [[gnu::cold]] void logOnAbort();

 private:
  const DeviceComms& device_;
  bool loggedOnError_ = false;
  bool loggedOnAbort_ = false;
};

}  // namespace weft::p2p
