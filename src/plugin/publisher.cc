#include "plugin/publisher.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "base/log.h"
#include "stats/segment.h"

namespace weft::plugin {
namespace {

constexpr std::chrono::milliseconds kPublishingInterval{250};

stats::Nanoseconds sinceBoot(std::chrono::steady_clock::time_point time) {
  return stats::nanoseconds(time.time_since_epoch());
}

}  // namespace

Publisher::Publisher(stats::Snapshot constants, std::function<void(stats::Snapshot&)> measureGroups)
    : snapshot_(std::move(constants)), measureGroups_(std::move(measureGroups)) {
  snapshot_.startedAt = sinceBoot(Clock::now());
}

void Publisher::add(size_t index, const std::string& name, Transport& transport) {
  stats::DeviceSnapshot device;
  device.index = static_cast<uint32_t>(index);
  device.name = name;
  const std::scoped_lock lock(mutex_);
  transports_.reserve(transports_.size() + 1);
  snapshot_.devices.push_back(std::move(device));
  transports_.push_back(&transport);
  if (!segment_) logIfFailed(openSegment());
}

Activity Publisher::progressInBackground() {
  const std::scoped_lock lock(mutex_);
  const Clock::time_point now = Clock::now();
  if (now < dueAt_ || !segment_) return Activity::Idle;
  dueAt_ = now + kPublishingInterval;
  snapshot_.takenAt = sinceBoot(now);
  for (size_t index = 0; index < transports_.size(); ++index) transports_[index]->measure(snapshot_.devices[index]);
  snapshot_.collNet = {};
  measureGroups_(snapshot_);
  logIfFailed(write(stats::encodeSegment(snapshot_, buffer_)));
  return Activity::Idle;
}

Result<void> Publisher::openSegment() {
  host::Descriptor segment = host::Descriptor::open([] { return memfd_create(stats::kSegmentName, MFD_CLOEXEC); });
  struct stat status {};
  if (!segment || fchmod(segment.get(), S_IRUSR | S_IWUSR) != 0 || fstat(segment.get(), &status) != 0) {
    return failure(Status::SystemError, "cannot make a memfd: " + base::explainErrno(errno));
  }
  segment_ = std::move(segment);
  segmentDevice_ = status.st_dev;
  segmentInode_ = status.st_ino;
  return {};
}

Result<void> Publisher::write(std::span<const std::byte> bytes) {
  if (bytes.empty()) return failure(Status::SystemError, "they are too large");
  // An application that closes all descriptors may have reused this number for one of its own files.
  struct stat status {};
  if (fstat(segment_.get(), &status) != 0 || status.st_dev != segmentDevice_ || status.st_ino != segmentInode_) {
    segment_.disown();
    return failure(Status::SystemError, "the program has closed their descriptor");
  }
  if (pwrite(segment_.get(), bytes.data(), bytes.size(), 0) >= 0) return {};
  return failure(Status::SystemError, base::explainErrno(errno));
}

void Publisher::logIfFailed(const Result<void>& outcome) {
  if (outcome || std::exchange(errorLogged_, true)) return;
  base::info("`weft stats` will not see this process's counters: {}", outcome.error().message);
}

}  // namespace weft::plugin
