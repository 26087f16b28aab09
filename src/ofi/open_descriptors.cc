#include "ofi/open_descriptors.h"

#include <dirent.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

namespace weft::ofi {

void forEachDescriptor(const std::function<void(int)>& visit) {
  if (const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir("/proc/self/fd"), closedir); listing) {
    while (const dirent* entry = readdir(listing.get())) {
      if (entry->d_name[0] != '.') visit(std::atoi(entry->d_name));
    }
    return;
  }
  // There is no /proc, or no descriptor to read it with.
  constexpr long kMostToTry = 16384;
  const long end = std::min(sysconf(_SC_OPEN_MAX), kMostToTry);
  for (int descriptor = 0; descriptor < end; ++descriptor) visit(descriptor);
}

}  // namespace weft::ofi
