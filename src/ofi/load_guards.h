// Scope guards that keep the loading of libfabric from changing the process's signal handlers and environment.
#pragma once

#include <array>
#include <csignal>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace weft::ofi {

// On destruction, restores the signal dispositions that libraries loaded since its construction have changed. A handler
// in code that was loaded earlier stays, since the application installed it from another thread.
class SignalKeeper {
 public:
  SignalKeeper();
  SignalKeeper(const SignalKeeper&) = delete;
  SignalKeeper& operator=(const SignalKeeper&) = delete;
  ~SignalKeeper();

 private:
  [[nodiscard]] bool wasLoadedBefore(void* code) const;

  std::array<struct sigaction, NSIG> dispositions_{};
  std::vector<uintptr_t> loadAddresses_;
};

// Sets environment variables that the user has not set, or hides some that are. Destruction undoes both.
class EnvironmentDefaults {
 public:
  EnvironmentDefaults() = default;
  EnvironmentDefaults(const EnvironmentDefaults&) = delete;
  EnvironmentDefaults& operator=(const EnvironmentDefaults&) = delete;
  ~EnvironmentDefaults();

  // Does nothing if `value` is null. `name` outlives this object.
  void suggest(const char* name, const char* value);
  void hide(const char* name);

 private:
  std::vector<const char*> added_;
  std::vector<std::pair<const char*, std::string>> hidden_;
};

}  // namespace weft::ofi
