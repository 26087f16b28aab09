#include "efa/control.h"

#include <arpa/inet.h>
#include <sys/mman.h>

#include <cstdlib>

#include "efa/emulator/settings.h"
#include "efa/emulator/verbs.h"

namespace weft::efa {
namespace {

class ControlImpl final : public Control {
 public:
  void startFabric() override {
    const int file = memfd_create("efa-fabric", MFD_CLOEXEC);
    if (file < 0) die("cannot make a file for the fabric");
    setenv(kFabricVariable, ("/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(file)).c_str(), 1);
  }

  void setDeviceTimeout(double seconds) override {
    const FabricLock lock;
    fabric().deviceTimeout = seconds;
  }

  void withLink(const std::string& address, const std::function<void(Link&)>& use) override {
    const FabricLock lock;
    use(fabric().cableAt(inet_addr(address.substr(0, address.find('/')).c_str())).link);
  }

  void whilePaused(const std::function<void()>& action) override {
    const FabricLock lock;
    action();
  }

  size_t peakPinnedBytes() override { return efa::peakPinnedBytes(); }
};

}  // namespace

WEFT_EFA_EXPORT Control* weftEfaControl() {
  static ControlImpl control;
  return &control;
}

}  // namespace weft::efa
