// What keeps the loading of libfabric from leaving marks on the process.
#pragma once

#include <array>
#include <csignal>
#include <cstdint>
#include <vector>

namespace weft::ofi {

// Undoes what libraries loaded during its life did to signal dispositions.
// A handler that another thread installs meanwhile, from code that was there before, stays.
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

// Environment variables that are set only during its life, and never over the user's.
class EnvironmentDefaults {
 public:
  EnvironmentDefaults() = default;
  EnvironmentDefaults(const EnvironmentDefaults&) = delete;
  EnvironmentDefaults& operator=(const EnvironmentDefaults&) = delete;
  ~EnvironmentDefaults();

  // Does nothing if `value` is null. `name` outlives this object.
  void suggest(const char* name, const char* value);

 private:
  std::vector<const char*> added_;
};

}  // namespace weft::ofi
