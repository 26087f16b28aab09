#include "cli/doctor/pitfalls.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/settings.h"
#include "base/text.h"
#include "cli/numbers.h"

namespace weft::cli {
namespace {

// NCCL registers tens of MiB per connection, and users may register whole tensors.
constexpr uint64_t kEnoughLockedBytes = uint64_t{16} << 30;
constexpr uint64_t kEnoughDescriptors = 4096;

std::optional<uint64_t> softLimit(int resource) {
  rlimit limit{};
  if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return std::nullopt;
  return limit.rlim_cur;
}

bool hasRdmaNic() {
  std::error_code error;
  return !std::filesystem::is_empty("/sys/class/infiniband", error) && !error;
}

}  // namespace

void examineSettings(const base::Environment& environment, DoctorReport& report) {
  for (std::string& typo : base::misspeltSettings(environment)) report.warn(std::move(typo), "rename or unset it");
  for (std::string& remark : base::ignoredCompatSettings(environment)) report.warn(std::move(remark), "unset it");
}

void examineLimits(DoctorReport& report) {
  report.lockedBytes = softLimit(RLIMIT_MEMLOCK);
  report.openFiles = softLimit(RLIMIT_NOFILE);
  const uint64_t locked = report.lockedBytes.value_or(kEnoughLockedBytes);
  if (locked < kEnoughLockedBytes && (!report.overSockets || hasRdmaNic())) {
    report.warn(base::format("locked memory is limited to {}, and RDMA NICs lock every buffer that they use",
                             formatSize(locked)),
                "ulimit -l unlimited; in a container, --ulimit memlock=-1; for a service, LimitMEMLOCK=infinity");
  }
  const uint64_t files = report.openFiles.value_or(kEnoughDescriptors);
  if (files < kEnoughDescriptors) {
    report.warn(base::format("open descriptors are limited to {}, and a rank needs several for each peer", files),
                "ulimit -n 65536; in a container, --ulimit nofile=65536; for a service, LimitNOFILE=65536");
  }
}

void examineNics(const std::vector<topo::NetInterface>& interfaces, DoctorReport& report) {
  if (!report.overSockets) return;
  // The plugin has warned already, unless the user asked for tcp.
  const auto tellsOfFallback = [](const Problem& it) { return it.message.starts_with("falling back to"); };
  if (hasRdmaNic() && std::ranges::none_of(report.problems, tellsOfFallback)) {
    report.warn("this host has RDMA NICs, but Weft would use TCP, which is far slower",
                "see above why their provider is passed over; in a container, pass in /dev/infiniband");
  }
  const auto isUsed = [&](const std::string& name) {
    return std::any_of(report.devices.begin(), report.devices.end(), [&](const DoctorReport::Device& device) {
      return std::any_of(device.nics.begin(), device.nics.end(), [&](const auto& nic) { return nic.name == name; });
    });
  };
  for (const topo::NetInterface& interface : interfaces) {
    if (!isUsed(interface.name)) continue;
    if (!interface.carrier) {
      report.warn(interface.name + " has no carrier",
                  "check its cable and its switch port, or leave it out with WEFT_NICS");
    } else if (interface.loopback && report.devices.size() == 1 && report.devices.front().nics.size() == 1 &&
               report.devices.front().nics.front().remark.empty()) {
      report.warn("the only NIC is loopback, which reaches no other host",
                  "bring up a NIC with an address, and make sure that WEFT_NICS and NCCL_SOCKET_IFNAME admit it");
    }
  }
}

void examineLibfabric(DoctorReport& report) {
  const bool hasGpus = access("/dev/nvidiactl", F_OK) == 0 || access("/dev/kfd", F_OK) == 0 ||
                       std::any_of(report.layout.begin(), report.layout.end(),
                                   [](const topo::Branch& branch) { return !branch.gpus.empty(); });
  if (hasGpus && !report.overSockets && report.libfabric && !report.libfabric->whyBundled.empty()) {
    report.warn(
        "the libfabric that came with Weft cannot use GPU memory, so all data passes through the host's",
        "install the NIC vendor's libfabric, 1.20 or later, or put one that is built for your GPUs on LD_LIBRARY_PATH");
  }
  if (!hasGpus || !report.libfabric || report.libfabric->headersHaveDmaBuf) return;
  report.warn(base::format("Weft was built with the headers of libfabric {}, which are too old for this host's GPUs: "
                           "they lack dma-buf and EFA's options, so GPUDirect may stay off on RDMA NICs",
                           report.libfabric->headerVersion),
              "build Weft again with libfabric 1.22 or later: ./configure --with-libfabric=PREFIX");
}

}  // namespace weft::cli
