#include "plugin/topology_file.h"

#include <unistd.h>

#include <cstdlib>
#include <utility>

#include "base/environment.h"
#include "base/text.h"

namespace weft::plugin {

std::string TopologyFile::publish(const std::string& corrections, const std::string& ncclDefault) {
  constexpr const char* kVariable = "NCCL_TOPO_FILE";
  const char* value = std::getenv(kVariable);
  std::string theirs = value == nullptr ? "" : value;
  if (!content_.empty() && corrections == content_ && theirs == file_.path()) return "";
  // A value inherited from a parent that runs Weft is not the user's, and may even name a file on another host.
  if (host::MemoryFile::isPathOfOne(theirs)) {
    theirs.clear();
    base::setVariable(kVariable, std::nullopt);
  }
  if (corrections.empty()) return "";
  if (theirs.empty() && access(ncclDefault.c_str(), R_OK) == 0) theirs = ncclDefault;

  constexpr std::string_view kLoss = "NCCL may underrate the devices and open too few channels";
  if (!theirs.empty()) {
    return base::format(
        "leaving the topology file {} in place. Unless it widens the PCI link of each device's first NIC, {}",
        base::printable(theirs), kLoss);
  }
  Result<host::MemoryFile> file = host::MemoryFile::create("weft-topology", corrections);
  if (!file) return base::format("cannot write a topology file: {}. {}", file.error().message, kLoss);
  file_ = std::move(*file);
  content_ = corrections;
  base::setVariable(kVariable, file_.path());
  return base::format("set {}={}, to show NCCL the devices' real paths and bandwidth", kVariable, file_.path());
}

}  // namespace weft::plugin
