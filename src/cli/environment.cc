#include "cli/environment.h"

#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdlib>

#include "base/environment.h"
#include "base/file.h"
#include "base/text.h"

namespace weft::cli {
namespace {

// Sets the variables of one configuration file, except those that are set already.
void applyFile(const std::string& path) {
  const std::string text = base::readFile(path);
  for (const std::string_view line : base::split(text, '\n')) {
    const size_t equals = line.find('=');
    if (line.starts_with('#') || equals == std::string_view::npos) continue;
    const std::string name(line.substr(0, equals));
    if (std::getenv(name.c_str()) == nullptr) base::setVariable(name, line.substr(equals + 1));
  }
}

}  // namespace

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? std::string() : std::string(base::trim(value));
}

void applyNcclConfiguration() {
  const std::string named = variable("NCCL_CONF_FILE");
  applyFile(named.empty() ? variable("HOME") + "/.nccl.conf" : named);
  applyFile("/etc/nccl.conf");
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
