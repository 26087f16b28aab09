// The providers that Weft knows, in order of preference, and how each departs from what it advertises.
#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

namespace weft::ofi {

struct Quirks {
  std::string_view name{};      // the full prov_name, as in "verbs;ofi_rxm"
  std::string_view aliasOf{};   // a provider with the same wire format, whose name in FI_PROVIDER selects this too
  std::string_view fabricOf{};  // if `name` is a fabric's name, not a provider's: the provider that has that fabric
  std::string_view alsoSelectedBy{};  // a stack that job scripts put in FI_PROVIDER for MPI, and that selects this too
  bool onlyIfNamed = false;           // too slow to fall back to
  bool msgEndpoints = false;          // use FI_EP_MSG, not FI_EP_RDM; see connections.h
  bool kernelSockets = false;         // its NICs are network interfaces, and the polling thread copies the bytes
  bool cheapEndpoints = false;        // an endpoint costs kilobytes, and one domain serves every interface
  bool exposedListener = false;       // see ListenerGuard
  bool brokenImmediateData = false;   // advertises remote CQ data, but its writes drop it or crash on it
  bool brokenTryWait = false;         // fi_trywait leaves the wait descriptor readable for ever
  bool leaksInfos = false;            // see LeakedInfos
  bool statelessAddresses = false;    // one side alone can remove an address, and insert it again; see RdmEndpoint
  bool efaOptions = false;            // see options.h
  bool fixedCqSize = false;  // its completion queue does not grow, and nothing keeps the NIC from overrunning it
  bool efaProtocol = false;  // efa with its own protocol on top of the NIC; see efa_endpoint.h
  bool efaDirect = false;    // a send is one packet, whatever max_msg_size says; needs ImmediateReceives
  bool slowClose = false;    // fi_close waits seconds for transfers that get no answer; see cxi_endpoint.h
  std::chrono::milliseconds retransmitsAfter{};  // see fabric::Traits

  [[nodiscard]] constexpr bool queuePerEndpoint() const { return efaProtocol || slowClose; }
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
