#include "ofi/load_guards.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cstdlib>

#include "base/environment.h"

namespace weft::ofi {

SignalKeeper::SignalKeeper() {
  for (int signal = 1; signal < NSIG; ++signal) sigaction(signal, nullptr, &dispositions_[static_cast<size_t>(signal)]);
  const auto record = [](dl_phdr_info* object, size_t, void* addresses) {
    static_cast<std::vector<uintptr_t>*>(addresses)->push_back(object->dlpi_addr);
    return 0;
  };
  dl_iterate_phdr(record, &loadAddresses_);
}

SignalKeeper::~SignalKeeper() {
  for (int signal = 1; signal < NSIG; ++signal) {
    const struct sigaction& before = dispositions_[static_cast<size_t>(signal)];
    struct sigaction now {};
    if (sigaction(signal, nullptr, &now) != 0 || now.sa_handler == before.sa_handler) continue;
    if (!wasLoadedBefore(reinterpret_cast<void*>(now.sa_handler))) sigaction(signal, &before, nullptr);
  }
}

bool SignalKeeper::wasLoadedBefore(void* code) const {
  Dl_info symbol{};
  void* object = nullptr;
  if (dladdr1(code, &symbol, &object, RTLD_DL_LINKMAP) == 0) return false;
  const uintptr_t loadAddress = static_cast<const link_map*>(object)->l_addr;
  return std::find(loadAddresses_.begin(), loadAddresses_.end(), loadAddress) != loadAddresses_.end();
}

EnvironmentDefaults::~EnvironmentDefaults() {
  for (const char* name : added_) base::setVariable(name, std::nullopt);
  for (const auto& [name, value] : hidden_) base::setVariable(name, value);
}

void EnvironmentDefaults::hide(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr) return;
  hidden_.emplace_back(name, value);
  base::setVariable(name, std::nullopt);
}

void EnvironmentDefaults::suggest(const char* name, const char* value) {
  if (value == nullptr || std::getenv(name) != nullptr) return;
  added_.push_back(name);
  base::setVariable(name, value);
}

}  // namespace weft::ofi
