#include "ofi/efa_settings.h"

#include <array>
#include <cstdlib>

#include "base/environment.h"
#include "base/text.h"
#include "ofi/efa_nics.h"
#include "ofi/options.h"

namespace weft::ofi {
namespace {

constexpr std::array kEfaThresholds{"FI_EFA_INTER_MIN_READ_MESSAGE_SIZE", "FI_EFA_INTER_MIN_READ_WRITE_SIZE"};
constexpr long kEfaThreshold = EfaRelease::kOnePacketBytes + 1;

// Empty unless the user has set one to another value.
std::string warningAboutThresholds() {
  std::vector<std::string> overridden;
  for (const char* variable : kEfaThresholds) {
    const char* text = std::getenv(variable);
    if (text != nullptr && std::strtol(text, nullptr, 0) != kEfaThreshold) overridden.emplace_back(variable);
  }
  if (overridden.empty()) return "";
  return base::format(
      "using {} for {}, and not your value: libfabric before 2.3 can crash on messages of several packets",
      kEfaThreshold, base::join(overridden, " and "));
}

enum class Switch : uint8_t { Unset, Off, On, Invalid };

Switch parseSwitch(std::string_view text) {
  const std::string value = base::lowercase(text);
  if (value == "1" || value == "on" || value == "yes" || value == "true") return Switch::On;
  return value == "0" || value == "off" || value == "no" || value == "false" ? Switch::Off : Switch::Invalid;
}

bool isBelow(const char* variable, long least) {
  const char* text = std::getenv(variable);
  return text != nullptr && std::strtol(text, nullptr, 0) < least;
}

// A boolean variable, as libfabric reads it.
Switch readSwitch(const char* variable) {
  const char* text = std::getenv(variable);
  return text != nullptr ? parseSwitch(text) : Switch::Unset;
}

// efa aborts if this variable is no boolean, or is on while the NIC has no RDMA. It reads it for each endpoint, so the
// change has to last. Returns a warning, or nothing.
std::string correctUseDeviceRdma() {
  constexpr const char* kVariable = "FI_EFA_USE_DEVICE_RDMA";
  if (readSwitch(kVariable) == Switch::Unset) return "";
  const std::string given = std::getenv(kVariable);
  const Switch meant = parseSwitch(base::trim(given));
  if (meant == Switch::Off || (meant == Switch::On && !anyEfaNicLacksRdma())) {
    if (base::trim(given) != given) base::setVariable(kVariable, base::trim(given));
    return "";
  }
  base::setVariable(kVariable, std::nullopt);
  return base::format("ignoring {}={}, {}", kVariable, base::printable(given),
                      meant == Switch::On ? "since this EFA NIC has no RDMA" : "which must be 0 or 1");
}

}  // namespace

std::vector<std::string> adjustEfaSettings(EnvironmentDefaults& defaults, EfaRelease release) {
  std::vector<std::string> warnings;
  const auto hideIf = [&](bool isFatal, const char* variable, std::string_view reason) {
    if (!isFatal) return;
    warnings.push_back(base::format("ignoring {}, on which libfabric would abort the process: {}", variable, reason));
    defaults.hide(variable);
  };
  for (const char* variable : {"FI_EFA_MTU_SIZE", "FI_EFA_TX_IOV_LIMIT", "FI_EFA_RX_IOV_LIMIT"}) {
    hideIf(std::getenv(variable) != nullptr, variable, "it is no longer supported");
  }
  hideIf(release.version < FI_VERSION(1, 19) && std::getenv("FI_EFA_SHM_MAX_MEDIUM_SIZE") != nullptr,
         "FI_EFA_SHM_MAX_MEDIUM_SIZE", "it is no longer supported");
  hideIf(isBelow("FI_EFA_TX_MIN_CREDITS", 1), "FI_EFA_TX_MIN_CREDITS", "it must be above 0");
  const char* interfaces = std::getenv("FI_EFA_IFACE");
  hideIf(interfaces != nullptr && *interfaces == '\0', "FI_EFA_IFACE", "it is empty");
  hideIf(release.abortsOnEarlyMessages() && isBelow("FI_EFA_RECVWIN_SIZE", 4096), "FI_EFA_RECVWIN_SIZE",
         "messages can arrive further out of order than that");

  // Without fork safety, efa aborts at the first fork on kernels before 5.13. With it, it aborts on huge pages.
  const bool wantsForkSafety = readSwitch("FI_EFA_FORK_SAFE") == Switch::On ||
                               std::getenv("RDMAV_FORK_SAFE") != nullptr || std::getenv("IBV_FORK_SAFE") != nullptr;
  hideIf(wantsForkSafety && readSwitch("FI_EFA_USE_HUGE_PAGE") == Switch::On, "FI_EFA_USE_HUGE_PAGE",
         "huge pages cannot be made safe for fork");
  if (readSwitch("FI_EFA_USE_HUGE_PAGE") != Switch::On) defaults.suggest("FI_EFA_FORK_SAFE", "1");

  if (std::string warning = correctUseDeviceRdma(); !warning.empty()) warnings.push_back(std::move(warning));
  if (!kHasEfaOptions) defaults.suggest("FI_EFA_ENABLE_SHM_TRANSFER", "0");  // see setOptions
  if (std::string warning = warningAboutThresholds(); release.mishandlesLongMessages() && !warning.empty()) {
    warnings.push_back(std::move(warning));
  }
  suggestEfaThresholds(defaults, release);
  return warnings;
}

void suggestEfaThresholds(EnvironmentDefaults& defaults, EfaRelease release) {
  if (!release.mishandlesLongMessages()) return;
  for (const char* variable : kEfaThresholds) {
    defaults.hide(variable);
    defaults.suggest(variable, std::to_string(kEfaThreshold).c_str());
  }
}

}  // namespace weft::ofi
