// Publishes this process's counters for `weft stats`.
//
// They go into a memfd, which the tool finds under /proc. So only the process's user and root can read them, no file
// system is needed, and they vanish with the process however it ends.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstddef>
#include <functional>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "host/descriptor.h"
#include "stats/snapshot.h"
#include "weft/transport.h"

namespace weft::plugin {

// Thread-safe. It never fails: a process that cannot publish says so once, and goes on without.
class Publisher final : public Progressable {
 public:
  // `measureGroups` fills in the counters of CollNet and of one-sided operations.
  Publisher(stats::Snapshot constants, std::function<void(stats::Snapshot&)> measureGroups);

  // The transport must outlive the last call of progressInBackground.
  void add(size_t index, const std::string& name, Transport& transport);
  // Publishes if that is due.
  Activity progressInBackground() override;

 private:
  using Clock = std::chrono::steady_clock;

  Result<void> openSegment();
  Result<void> write(std::span<const std::byte> bytes);
  void logIfFailed(const Result<void>& outcome);

  std::mutex mutex_;
  stats::Snapshot snapshot_;
  std::function<void(stats::Snapshot&)> measureGroups_;
  std::vector<Transport*> transports_;  // one for each device of the snapshot
  std::vector<std::byte> buffer_;
  host::Descriptor segment_;
  dev_t segmentDevice_ = 0;
  ino_t segmentInode_ = 0;
  Clock::time_point dueAt_;
  bool errorLogged_ = false;
};

}  // namespace weft::plugin
