#include "ofi/ranking.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace weft::ofi {
namespace {

// libfabric leaves a queue pair's ACK timeout to rdma_cm, which makes it 4.096 us * 2^(packet lifetime + 1). The
// lifetime is the subnet manager's on InfiniBand, usually 18. On RoCE it is 18 or 16, depending on the kernel.
constexpr std::chrono::milliseconds kVerbsRetransmission{2150};
// EFA resends in the NIC, on a timer that libfabric does not show. This is a generous guess.
constexpr std::chrono::milliseconds kEfaRetransmission{100};
// Slingshot's driver times packets out in epochs of 2^30 cycles, about a second, and a daemon resends them. Allow two.
constexpr std::chrono::milliseconds kCxiRetransmission{2150};

// clang-format off
constexpr std::array kRanking = {
    Quirks{.name = "efa-direct", .fabricOf = "efa", .statelessAddresses = true, .efaOptions = true, .fixedCqSize = true,
           .efaDirect = true, .retransmitsAfter = kEfaRetransmission},
    Quirks{.name = "efa", .efaOptions = true, .efaProtocol = true, .retransmitsAfter = kEfaRetransmission},
    Quirks{.name = "cxi", .brokenImmediateData = true, .statelessAddresses = true, .slowClose = true,
           .retransmitsAfter = kCxiRetransmission},
    Quirks{.name = "verbs", .alsoSelectedBy = "verbs;ofi_rxm", .msgEndpoints = true, .fixedCqSize = true,
           .retransmitsAfter = kVerbsRetransmission},
    Quirks{.name = "verbs;ofi_rxm", .retransmitsAfter = kVerbsRetransmission},
    Quirks{.name = "tcp", .kernelSockets = true, .cheapEndpoints = true, .exposedListener = true},
    // What became tcp in libfabric 1.18. Before that, tcp works only under rxm.
    Quirks{.name = "net", .aliasOf = "tcp", .kernelSockets = true, .cheapEndpoints = true, .exposedListener = true,
           .brokenTryWait = true, .leaksInfos = true},
    Quirks{.name = "tcp;ofi_rxm", .kernelSockets = true, .exposedListener = true, .brokenImmediateData = true},
    Quirks{.name = "net;ofi_rxm", .kernelSockets = true, .exposedListener = true, .brokenImmediateData = true},
    Quirks{.name = "sockets", .onlyIfNamed = true, .kernelSockets = true},
    Quirks{.name = "udp;ofi_rxd", .onlyIfNamed = true, .kernelSockets = true},
};
// clang-format on

bool answersTo(const Quirks& provider, std::string_view name) {
  const std::vector<std::string_view> layers = base::split(provider.name, ';');
  return name == provider.name || name == provider.aliasOf || name == provider.fabricOf ||
         std::find(layers.begin(), layers.end(), name) != layers.end();
}

}  // namespace

std::vector<Candidate> rankProviders(std::string_view filter) {
  const std::string list = base::lowercase(base::trim(filter));
  const bool excludes = list.starts_with('^');
  const std::vector<std::string_view> names = base::split(std::string_view(list).substr(excludes ? 1 : 0), ',');
  const bool chooses = !excludes && !names.empty();

  std::vector<Candidate> ranked;
  for (const Quirks& provider : kRanking) {
    const bool listed = std::any_of(names.begin(), names.end(), [&](auto name) {
      return answersTo(provider, name) || (chooses && name == provider.alsoSelectedBy);
    });
    if (hasRxm(provider.name) && !(chooses && std::count(names.begin(), names.end(), provider.name) > 0)) continue;
    if (chooses ? listed : !listed && !provider.onlyIfNamed) ranked.push_back({std::string(provider.name), provider});
  }
  for (const std::string_view name : names) {
    const bool known = std::any_of(kRanking.begin(), kRanking.end(), [&](auto& it) { return answersTo(it, name); });
    if (chooses && !known) ranked.push_back({std::string(name), {}});
  }
  return ranked;
}

bool hasRxm(std::string_view provider) { return provider.ends_with(";ofi_rxm"); }

std::string_view coreOf(std::string_view provider) { return provider.substr(0, provider.find(';')); }

}  // namespace weft::ofi
