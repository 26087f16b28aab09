// The providers that Weft knows, in order of preference, and how each departs from what it advertises.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace weft::ofi {

struct Quirks {
  std::string_view name{};       // libfabric's name for the whole stack, core first
  std::string_view standsFor{};  // the provider whose wire format it has, and to whose name it also answers
  std::string_view fabricOf{};   // for a name that is only a fabric's: the provider that has it
  std::string_view replaces{};   // what job scripts name, since other programs need it, and which then chooses this too
  bool onlyIfNamed = false;      // too slow to fall back to
  bool connected = false;        // see connections.h
  bool kernelSockets = false;    // its NICs are network interfaces, and the polling thread copies the bytes
  bool lightEndpoints = false;   // they cost kilobytes, and one domain serves every interface
  bool exposedListener = false;  // see ListenerGuard
  bool brokenNotices = false;    // advertises completion data that its writes lack, or crash on
  bool brokenTryWait = false;    // fi_trywait leaves the wait descriptor readable for ever
  bool efaOptions = false;       // see options.h
  bool fixedQueue = false;       // its completion queue does not grow, and nothing keeps the NIC from overrunning it
  bool bareDevice = false;       // a send is one packet, whatever max_msg_size says, and see NoticeReceives
};

struct Candidate {
  std::string name;
  Quirks quirks;

  [[nodiscard]] std::string libfabricName() const {
    return quirks.fabricOf.empty() ? name : std::string(quirks.fabricOf);
  }
};

// The providers to try, best first, given the value of FI_PROVIDER: empty, a list, or a list of exclusions after "^".
// Those that it names and the table lacks come last, with no quirks.
std::vector<Candidate> rankProviders(std::string_view filter);

// rxm can crash when an endpoint closes, so a stack with it is used only if FI_PROVIDER names that very stack.
bool hasRxm(std::string_view provider);

// "verbs" for "verbs;ofi_rxm".
std::string_view coreOf(std::string_view provider);

}  // namespace weft::ofi
