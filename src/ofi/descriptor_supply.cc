#include "ofi/descriptor_supply.h"

#include <dirent.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>

#include "ofi/listener_guard.h"

namespace weft::ofi {
namespace {

constexpr int64_t kDescriptorsPerEndpoint = 2;  // its listener, and the connection that a lane is about to get
constinit std::atomic<int64_t> claimedDescriptors{0};

int64_t countOpenDescriptors(int64_t limit) {
  constexpr const char* kFolder = "/proc/self/fd";
  struct stat folder {};
  if (stat(kFolder, &folder) == 0 && folder.st_size > 0) return folder.st_size;  // since Linux 6.2
  DIR* listing = opendir(kFolder);
  if (listing == nullptr) {
    // There is no /proc, or no descriptor to read it with. All below the lowest free one are in use.
    const int lowestFree = ListenerGuard::nextDescriptor();
    return lowestFree >= 0 ? lowestFree : limit;
  }
  int64_t count = -3;  // ".", ".." and the listing's own
  while (readdir(listing) != nullptr) ++count;
  closedir(listing);
  return count;
}

}  // namespace

DescriptorSupply::Claim::Claim() { claimedDescriptors += kDescriptorsPerEndpoint; }
DescriptorSupply::Claim::~Claim() { claimedDescriptors -= kDescriptorsPerEndpoint; }

// Low is wide at any limit, so that closing lanes does not lead straight to opening them again.
fabric::Supply DescriptorSupply::judge(int64_t open, int64_t limit) {
  constexpr int64_t kAmple = 4096;
  const int64_t free = limit - open;
  if (open < limit / 3 || free >= kAmple) return fabric::Supply::Plenty;
  return free < std::min(limit / 4, kAmple / 4) ? fabric::Supply::Critical : fabric::Supply::Low;
}

fabric::Supply DescriptorSupply::now() {
  using Clock = std::chrono::steady_clock;
  rlimit limits{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_NOFILE, &limits);
  const auto limit = static_cast<int64_t>(std::min<rlim_t>(limits.rlim_cur, INT32_MAX));
  if (const auto start = Clock::now(); start >= nextCount_) {
    unclaimed_ = countOpenDescriptors(limit) - claimedDescriptors;
    // Counting gets a hundredth of the time.
    nextCount_ = start + std::clamp<Clock::duration>(100 * (Clock::now() - start), std::chrono::milliseconds(50),
                                                     std::chrono::seconds(1));
  }
  return judge(unclaimed_ + claimedDescriptors, limit);
}

}  // namespace weft::ofi
