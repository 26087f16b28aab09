#include "ofi/defaults.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

namespace weft::ofi {
namespace {

// Of the kernel's drivers, only the software ones give a device a parent interface.
bool hasSoftwareRdma(const std::string& rdmaDevices) {
  glob_t found{};
  const bool any = glob((rdmaDevices + "/*/parent").c_str(), 0, nullptr, &found) == 0;
  globfree(&found);
  return any;
}

unsigned long numberIn(const char* variable) { return std::strtoul(std::getenv(variable), nullptr, 0); }

void suggestForRxm(EnvironmentDefaults& defaults, const std::string& rdmaDevices) {
  defaults.suggest("FI_OFI_RXM_MSG_RX_SIZE", "128");  // or an endpoint costs 70 to 130 MB
  defaults.suggest("FI_OFI_RXM_MSG_TX_SIZE", "128");
  if (!hasSoftwareRdma(rdmaDevices)) return;
  // rxm wants a completion queue that holds the full queues of 1024 peers. Hardware has that, but Soft-RoCE does not.
  constexpr unsigned long kSoftRoceEntries = 32767;
  const unsigned long perPeer = numberIn("FI_OFI_RXM_MSG_RX_SIZE") + numberIn("FI_OFI_RXM_MSG_TX_SIZE");
  const unsigned long peers = std::max(kSoftRoceEntries / std::max(perPeer, 256UL), 1UL);
  defaults.suggest("FI_UNIVERSE_SIZE", std::to_string(peers).c_str());
}

// Asks as that libfabric will. Containers often forbid the call, and many kernels allow only its user-mode form.
bool canUseUserfaultfd(uint32_t libraryVersion) {
  constexpr int kUserModeOnly = 1;
  const int flags = O_CLOEXEC | (libraryVersion >= FI_VERSION(2, 0) ? kUserModeOnly : 0);
  const auto descriptor = static_cast<int>(syscall(SYS_userfaultfd, flags));
  if (descriptor >= 0) close(descriptor);
  return descriptor >= 0;
}

}  // namespace

void suggestForCxi(EnvironmentDefaults& defaults, uint32_t libraryVersion, const std::string& cxiDevices) {
  if (access(cxiDevices.c_str(), F_OK) != 0) return;
  // With matching in hardware alone, cxi aborts the process when a burst of messages uses up the NIC's list entries.
  defaults.suggest("FI_CXI_RX_MATCH_MODE", "hybrid");
  // Each transfer goes through cxi's cache of registrations, and the default monitor, memhooks, can miss an munmap.
  // If the monitor that is named does not start, there is no cache at all.
  if (canUseUserfaultfd(libraryVersion)) defaults.suggest("FI_MR_CACHE_MONITOR", "userfaultfd");
}

void suggestDefaults(EnvironmentDefaults& defaults, const std::string& rdmaDevices) {
  defaults.suggest("IPATH_NO_BACKTRACE", "1");    // or libpsm_infinipath takes over SIGTERM, SIGSEGV and more
  defaults.suggest("FI_TCP_MAX_RX_SIZE", "256");  // or each domain sets 16 MB aside for unexpected messages
  // When the net provider replaces tcp, it must keep to the TCP ports that the firewall allows.
  defaults.suggest("FI_NET_PORT_LOW_RANGE", std::getenv("FI_TCP_PORT_LOW_RANGE"));
  defaults.suggest("FI_NET_PORT_HIGH_RANGE", std::getenv("FI_TCP_PORT_HIGH_RANGE"));
  // Otherwise a new endpoint registers its buffers with CUDA, which may wait for a kernel that waits for that endpoint.
  defaults.suggest("FI_CXI_DISABLE_HOST_REGISTER", "1");
  suggestForRxm(defaults, rdmaDevices);
}

}  // namespace weft::ofi
