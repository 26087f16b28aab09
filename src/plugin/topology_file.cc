#include "plugin/topology_file.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>

#include "base/text.h"

namespace weft::plugin {
namespace {

constexpr const char* kTopologyVariable = "NCCL_TOPO_FILE";

// Child processes inherit the variable, even on other hosts. This spelling tells ours from one of the user's.
constexpr std::string_view kOurSpelling = "/fd/././";

bool isOurs(std::string_view path) { return path.starts_with("/proc/") && path.find(kOurSpelling) != path.npos; }

}  // namespace

std::string TopologyFile::publish(const std::string& corrections, const std::string& ncclDefault) {
  const char* value = std::getenv(kTopologyVariable);
  std::string theirs = value == nullptr ? "" : value;
  if (isOurs(theirs)) {
    theirs.clear();
    unsetenv(kTopologyVariable);
  }
  if (corrections.empty()) return "";
  if (theirs.empty() && access(ncclDefault.c_str(), R_OK) == 0) theirs = ncclDefault;

  constexpr std::string_view kLoss = "NCCL may underrate the devices and open too few channels";
  if (!theirs.empty()) {
    return base::format(
        "leaving the topology file {} in place. Unless it widens the PCI link of each device's first NIC, {}",
        base::printable(theirs), kLoss);
  }
  const Result<std::string> path = store(corrections);
  if (!path) return base::format("cannot write a topology file: {}. {}", path.error().message, kLoss);
  setenv(kTopologyVariable, path->c_str(), 1);
  return base::format("set {}={}, to show NCCL the devices' real paths and bandwidth", kTopologyVariable, *path);
}

Result<std::string> TopologyFile::store(const std::string& corrections) {
  file_ = host::Descriptor::open([] { return memfd_create("weft-topology", MFD_CLOEXEC); });
  // Under "self", a child would find whatever it has open under that number. The number of this process is the one in
  // /proc, which may belong to another PID namespace.
  std::array<char, 32> process{};
  if (!file_ || write(file_.get(), corrections.data(), corrections.size()) != std::ssize(corrections) ||
      readlink("/proc/self", process.data(), process.size() - 1) < 0) {
    return failure(Status::SystemError, base::explainErrno(errno));
  }
  return base::format("/proc/{}{}{}", process.data(), kOurSpelling, file_.get());
}

}  // namespace weft::plugin
