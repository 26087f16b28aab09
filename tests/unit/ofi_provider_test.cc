#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "base/environment.h"
#include "ofi/completion_queue.h"
#include "ofi/defaults.h"
#include "ofi/efa_settings.h"
#include "ofi/load_guards.h"
#include "ofi/provider.h"
#include "ofi/ranking.h"
#include "unit/system_support.h"

namespace weft::test {
namespace {

using Catch::Contains;
using Names = std::vector<std::string>;

Names ranked(std::string_view filter) {
  Names names;
  for (const ofi::Candidate& candidate : ofi::rankProviders(filter)) names.push_back(candidate.name);
  return names;
}

std::vector<sighandler_t> dispositions() {
  std::vector<sighandler_t> all;
  for (int signal = 1; signal < NSIG; ++signal) {
    struct sigaction action {};
    sigaction(signal, nullptr, &action);
    all.push_back(action.sa_handler);
  }
  return all;
}

// First in the program, so that it sees the load.
TEST_CASE("loading libfabric leaves signals and the environment alone") {
  const auto signals = dispositions();
  const base::Environment environment = base::currentEnvironment();
  const std::string filter(base::lookUp(environment, "FI_PROVIDER"));
  const auto provider = take(ofi::chooseProvider({filter, {"=lo", "", {}}}));
  CHECK(dispositions() == signals);
  CHECK(base::currentEnvironment() == environment);

  const fabric::Traits& traits = provider->traits();
  const bool layered = filter == "tcp;ofi_rxm";
  CHECK(traits.provider == (layered ? filter : provider->libraryVersion() == "1.17" ? "net" : "tcp"));
  CHECK(traits.wireFamily == (layered ? filter : "tcp"));
  CHECK(traits.hasImmediateData == !layered);
  CHECK(traits.cheapEndpoints == !layered);
  CHECK((traits.hasWrites && traits.hasTags && traits.cpuCopies && !traits.landsWholeWords));

  REQUIRE(provider->devices().size() == 1);
  const ofi::DeviceInfo& device = provider->devices().front();
  CHECK(device.name == "lo");
  CHECK(device.nics.at(0).ip == ip("127.0.0.1"));
  CHECK(device.bootstrapInterfaces.at(0).ip == ip("127.0.0.1"));
  CHECK_FALSE(provider->openDomain(1, ofi::WaitObject::None));
}

TEST_CASE("defaults yield to the user's settings, and do not stay") {
  setenv("OFI_TEST_CHOSEN", "user", 1);
  {
    ofi::EnvironmentDefaults defaults;
    defaults.suggest("OFI_TEST_CHOSEN", "ours");
    defaults.suggest("OFI_TEST_UNSET", "ours");
    CHECK(base::lookUp(base::currentEnvironment(), "OFI_TEST_CHOSEN") == "user");
    CHECK(base::lookUp(base::currentEnvironment(), "OFI_TEST_UNSET") == "ours");
  }
  CHECK(std::getenv("OFI_TEST_CHOSEN") != nullptr);
  CHECK(std::getenv("OFI_TEST_UNSET") == nullptr);
}

// What libfabric would find in `variable`, on a host with these RDMA devices where the user has set `given`.
std::string suggested(const char* variable, const std::string& devices, const base::Environment& given = {}) {
  for (const auto& [name, value] : given) setenv(name.c_str(), value.c_str(), 1);
  ofi::EnvironmentDefaults defaults;
  ofi::suggestDefaults(defaults, devices);
  static_cast<void>(ofi::adjustEfaSettings(defaults, {FI_VERSION(1, 22)}));
  std::string found(base::lookUp(base::currentEnvironment(), variable));
  for (const auto& [name, value] : given) unsetenv(name.c_str());
  return found;
}

TEST_CASE("rxm is told of fewer peers only where Soft-RoCE needs it") {
  std::string devices = std::filesystem::temp_directory_path() / "weft-rdma-XXXXXX";
  REQUIRE(mkdtemp(devices.data()) != nullptr);
  std::filesystem::create_directories(devices + "/mlx5_0/device");
  CHECK(suggested("FI_UNIVERSE_SIZE", devices).empty());
  std::filesystem::create_directories(devices + "/rxe0/parent");
  CHECK(suggested("FI_UNIVERSE_SIZE", devices) == "127");
  CHECK(suggested("FI_UNIVERSE_SIZE", devices, {{"FI_OFI_RXM_MSG_RX_SIZE", "896"}}) == "31");
  CHECK(suggested("FI_UNIVERSE_SIZE", devices, {{"FI_UNIVERSE_SIZE", "4096"}}) == "4096");
  std::filesystem::remove_all(devices);
}

TEST_CASE("efa is made fork-safe, unless that would make it abort") {
  CHECK(suggested("FI_EFA_FORK_SAFE", "") == "1");
  CHECK(suggested("FI_EFA_FORK_SAFE", "", {{"FI_EFA_USE_HUGE_PAGE", "0"}}) == "1");
  CHECK(suggested("FI_EFA_FORK_SAFE", "", {{"FI_EFA_USE_HUGE_PAGE", "True"}}).empty());
}

TEST_CASE("a signal's disposition is put back, unless the program itself changed it") {
  const sighandler_t own = [](int) {};
  {
    const ofi::SignalKeeper keeper;
    signal(SIGUSR1, SIG_IGN);
    signal(SIGUSR2, own);
  }
  CHECK(signal(SIGUSR1, SIG_DFL) == SIG_DFL);
  CHECK(signal(SIGUSR2, SIG_DFL) == own);
}

TEST_CASE("providers are ranked; slow ones must be named, and rxm in full") {
  CHECK(ranked("") == Names{"efa-direct", "efa", "cxi", "verbs", "tcp", "net"});
  CHECK(ranked("tcp") == Names{"tcp", "net"});
  CHECK(ranked(" TCP;ofi_rxm ") == Names{"tcp;ofi_rxm"});
  CHECK(ranked("udp,verbs") == Names{"verbs", "udp;ofi_rxd"});
  CHECK(ranked("verbs;ofi_rxm") == Names{"verbs", "verbs;ofi_rxm"});
  CHECK(ranked("ofi_rxm").empty());
  CHECK(ranked("^net") == Names{"efa-direct", "efa", "cxi", "verbs", "tcp"});
  CHECK(ranked("psm3,efa") == Names{"efa-direct", "efa", "psm3"});
  CHECK(ranked("^efa,tcp") == Names{"cxi", "verbs"});
  CHECK(ranked("^ofi_rxm,efa-direct") == Names{"efa", "cxi", "verbs", "tcp", "net"});
}

TEST_CASE("a failure says what was asked for, what exists and what to change") {
  const auto unknown = ofi::chooseProvider({"pigeon", {"=lo", "", {}}});
  REQUIRE_FALSE(unknown);
  CHECK_THAT(unknown.error().message, Contains("FI_PROVIDER=pigeon") && Contains("not in this libfabric") &&
                                          Contains("tcp") && Contains("unset"));

  const auto nowhere = ofi::chooseProvider({"", {"nosuchnic", "", {}}});
  REQUIRE_FALSE(nowhere);
  CHECK_THAT(nowhere.error().message,
             Contains("WEFT_NICS=nosuchnic") && Contains("lo (127.0.0.1") && !Contains("no provider"));
}

}  // namespace
}  // namespace weft::test
