// How a test reaches the emulated EFA devices in its process.
#pragma once

#include <dlfcn.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

namespace weft::efa {

// The cable of one interface, which the emulated NICs on that interface share.
struct Link {
  bool losesIncoming = false;
  bool losesOutgoing = false;
  int mbits = 0;  // the rate at which it sends; 0 for no limit
  uint64_t receivedBytes = 0;
  uint64_t sentBytes = 0;
  uint64_t timeouts = 0;  // operations that its NICs gave up for lack of an answer
};

class Control {
 public:
  // Gives the processes that the caller starts from now on a fabric of their own. It lasts as long as the caller.
  virtual void startFabric() = 0;
  // For all NICs of the fabric: how long they resend to a silent peer.
  virtual void setDeviceTimeout(double seconds) = 0;
  // `address` is the interface's IPv4 address, with or without a prefix length.
  virtual void withLink(const std::string& address, const std::function<void(Link&)>& use) = 0;
  // A process must be stopped within this, or it may stop with the lock of the whole fabric.
  virtual void whilePaused(const std::function<void()>& action) = 0;
  // The most that this process has had registered at once. As in the kernel, each registration counts in whole pages.
  virtual size_t peakPinnedBytes() = 0;

 protected:
  ~Control() = default;
};

// Null unless the emulator is loaded.
inline Control* emulator() {
  static void* const entry = dlsym(RTLD_DEFAULT, "weftEfaControl");
  return entry != nullptr ? reinterpret_cast<Control* (*)()>(entry)() : nullptr;
}

}  // namespace weft::efa
