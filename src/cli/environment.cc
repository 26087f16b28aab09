#include "cli/environment.h"

#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdlib>

#include "base/environment.h"
#include "base/text.h"

namespace weft::cli {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? std::string() : std::string(base::trim(value));
}

void preferLoopback() {
  if (!variable("WEFT_NICS").empty() || !variable("NCCL_SOCKET_IFNAME").empty()) return;
  // WEFT_NICS=lo would rule out every NIC of efa, cxi and verbs.
  base::setVariable("NCCL_SOCKET_IFNAME", "=lo");
}

void raiseDescriptorLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

std::string hostName() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "unknown";
}

}  // namespace weft::cli
